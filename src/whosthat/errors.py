"""Failures that commands show as one message instead of a traceback."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class WhosthatError(Exception):
    """A failure that the user can mend. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """A file's name must not be able to steer the terminal."""
    return text if text.isprintable() else ascii(text)


@contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except WhosthatError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(f"Error: out of disk space ({error.strerror}). Free some, then run it again.")
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
