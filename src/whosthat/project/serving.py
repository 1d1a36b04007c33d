"""`whosthat serve`."""

import ipaddress
import socket

import uvicorn

from whosthat.errors import WhosthatError
from whosthat.web.app import create_app
from whosthat.web.backstage import Backstage

HEADERS = [
    (
        "Content-Security-Policy",
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
]


def serve(host: str, port: int, model: str | None) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise WhosthatError(
            f"{host}:{port} is in use or not allowed. Choose another --port."
        ) from error
    # On loopback, another name in a request is a web site that has pointed its own at this machine.
    address, shown = listener.getsockname()[0], f"[{host}]" if ":" in host else host
    hosts = ["localhost", address, shown] if ipaddress.ip_address(address).is_loopback else ["*"]
    app = create_app(Backstage(model), hosts)
    print(f"Open http://{shown}:{port}/ in a browser. Ctrl+C stops the server.", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", headers=HEADERS)).run([listener])
