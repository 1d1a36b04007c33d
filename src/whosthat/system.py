"""How a process uses the machine: telemetry, the allocator, worker processes and progress.

Set-up imports this before any dependency exists, so libraries are imported where they are used.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import multiprocessing
import os
import platform
import shutil
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import TypeVar

from whosthat.errors import WhosthatError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Dependencies report usage by default. These must be set before they are imported.
OPT_OUTS = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ITEMS_PER_TASK, MOST_WORKERS = 32, 8
SECONDS_BETWEEN_LINES = 20


def disable_telemetry() -> None:
    os.environ.update(OPT_OUTS)


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel and faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages speed a step by a tenth


def return_freed_memory() -> None:
    """For tensors of ever new shapes, which fit none of the holes that earlier ones left."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_garbage_rarely() -> None:
    """Torch and MLflow make millions of lasting objects. Searching them as they are imported, and
    again at exit, took a third of a short stage.
    """
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)


def exit_with_parent() -> None:
    """An orphan would go on holding locks and writing outputs that DVC no longer expects."""
    # Under `forkserver`, the process that asked for a worker is not its parent in the kernel.
    owner, parent = multiprocessing.parent_process(), os.getppid()

    def watch() -> None:
        while os.getppid() == parent and (owner is None or owner.is_alive()):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def core_count() -> int:
    """The cores that this process may use, within a container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def worker_count() -> int:
    """For a pool whose workers each hold decoded images."""
    return min(core_count(), MOST_WORKERS)


def limit_threads() -> None:
    """OpenMP and BLAS know nothing of a quota, and would start a thread for each of the host's."""
    if (cores := core_count()) < (os.cpu_count() or 1):
        from threadpoolctl import ThreadpoolController

        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
        # Counting the cores has loaded NumPy, whose BLAS has read that variable already.
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(min(library.num_threads, cores))


def prepare_for_stages() -> None:
    """Before the libraries are imported, since they read these settings once."""
    disable_telemetry()
    keep_freed_memory()
    collect_garbage_rarely()
    limit_threads()


def find_npm() -> str | None:
    """Under WSL the path also leads to Windows' own npm, which cannot write to Linux folders."""
    found = (shutil.which("npm", path=folder) for folder in os.get_exec_path())
    return next((npm for npm in found if npm and not Path(f"{npm}.cmd").exists()), None)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise WhosthatError(
            f"{host}:{port} is in use or not allowed. Choose another --port."
        ) from error


def _apply(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return [function(item) for item in items]


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, in order. Unlike `Executor.map`, it reads only a little ahead."""
    workers, remaining = worker_count(), iter(items)
    pending: deque[Future[list[Result]]] = deque()
    with ProcessPoolExecutor(workers, initializer=exit_with_parent) as pool:
        while chunk := list(islice(remaining, ITEMS_PER_TASK)):
            pending.append(pool.submit(_apply, function, chunk))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def track(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Progress with time left: a live bar on a terminal, occasional lines in a log."""
    from rich import console, progress

    if (stderr := console.Console(stderr=True)).is_terminal:
        yield from progress.track(items, description, total=total, console=stderr, transient=True)
        return
    started = reported = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if done == 1:  # it may have loaded a model, and so says nothing of the pace
            started = now
        elif now - reported > SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) / (done - 1) * (total - done)))
            print(f"{description}: {done}/{total}, {left} left", file=sys.stderr, flush=True)
            reported = now
