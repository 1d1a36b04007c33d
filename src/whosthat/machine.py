"""How a process uses the machine: allocator, worker processes, and not outliving its parent."""

import ctypes
import os
import platform
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ITEMS_PER_TASK = 32


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel and faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def exit_with_parent() -> None:
    """An orphan would go on holding locks and writing outputs that DVC no longer expects."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _apply(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return [function(item) for item in items]


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, in order. Unlike `Executor.map`, it reads only a little ahead."""
    workers, remaining = min(core_count(), 8), iter(items)
    pending: deque[Future[list[Result]]] = deque()
    with ProcessPoolExecutor(workers, initializer=exit_with_parent) as pool:
        while chunk := list(islice(remaining, ITEMS_PER_TASK)):
            pending.append(pool.submit(_apply, function, chunk))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
