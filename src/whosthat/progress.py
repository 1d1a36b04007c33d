"""Progress with time left: a live bar on a terminal, occasional lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import track as live_bar

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 20


def track(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    console = Console(stderr=True)
    if console.is_terminal:
        yield from live_bar(items, description, total=total, console=console, transient=True)
        return
    started = reported = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - reported > SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) / done * (total - done)))
            print(f"{description}: {done}/{total}, {left} left", file=sys.stderr, flush=True)
            reported = now
