"""Running a decoder in a process of its own, so that a crash or a runaway costs one file.

As a program, this is that process. It is kept for the next file, and ends with its parent.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from whosthat.errors import UnreadableImage

Result = TypeVar("Result")
MOST_BYTES = 2_300_000_000  # a phone's HEIC file of 200 megapixels needs 1.8 GB
_idle: dict[int, list["_Helper"]] = defaultdict(list)  # by process, since a fork copies it


class _Helper:
    def __init__(self) -> None:
        # MLflow puts this package on `sys.path` alone.
        folders = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": folders, "OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, *job: Any) -> Any:
        pickle.dump(job, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def end(self) -> int:
        self.process.kill()
        with suppress(OSError), self.process:
            pass
        return self.process.wait()


def isolated(function: Callable[..., Result], *arguments: Any, seconds: int) -> Result:
    """`seconds` are those of the processor, so a busy machine refuses nothing more."""
    try:
        helper = _idle[os.getpid()].pop()
    except IndexError:
        helper = _Helper()
    try:
        outcome = helper.ask(function, arguments, seconds)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        if helper.end() == -signal.SIGPROF:
            raise UnreadableImage(f"it takes more than {seconds} seconds to decode") from None
        raise UnreadableImage("its decoder crashed, or ran out of memory") from None
    _idle[os.getpid()].append(helper)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve() -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    jobs, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    while jobs.peek(1):
        function, arguments, seconds = pickle.load(jobs)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # it ends the process, even in native code
        try:
            outcome = function(*arguments)
        except Exception as error:
            outcome = error.with_traceback(None)
        signal.setitimer(signal.ITIMER_PROF, 0)
        pickle.dump(outcome, answers)
        answers.flush()
        del arguments, outcome


if __name__ == "__main__":
    _serve()
