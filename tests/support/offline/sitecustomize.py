"""Makes every Python process refuse, and write down, any attempt to reach another machine."""

import os
import sys

LOCAL = {None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0"}


def _refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in LOCAL:
        with open(os.environ["NETWORK_LOG"], "a") as log:  # noqa: PTH123
            print(host, *sys.argv, file=log)
        raise ConnectionRefusedError(f"tests may not reach {host}")


if "NETWORK_LOG" in os.environ:
    sys.addaudithook(_refuse_other_hosts)
