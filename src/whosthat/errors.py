"""Messages: failures as one line instead of a traceback, and users' text made safe to print."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LINES_SHOWN = 10


class WhosthatError(Exception):
    """A failure that the user can mend. The message names the cause and the remedy."""


class UnreadableImage(WhosthatError):
    """The message is the reason, without the file's name."""


def printable(text: str) -> str:
    """A file's name must not be able to steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def listed(heading: str, lines: list[str]) -> list[str]:
    shown = [printable(line) for line in lines[:LINES_SHOWN]]
    more = [f"and {len(lines) - LINES_SHOWN:,} more"] if lines[LINES_SHOWN:] else []
    return [f"{heading}: {len(lines):,}", *(f"  {line}" for line in shown + more)]


@contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except WhosthatError as error:
        sys.exit("\n".join(map(printable, f"Error: {error}".split("\n"))))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(f"Error: out of disk space ({error.strerror}). Free some, then run it again.")
        sys.exit(printable(f"Error: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)
