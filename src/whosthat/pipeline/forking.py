"""Stages as forks of one process that has imported the libraries, which each would take 4 s for.

A stage is still a process of its own, and gives the same bytes as under a bare `dvc repro`.
"""

import multiprocessing
import os
import re
import runpy
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whosthat.fingerprint import PACKAGE

STAGES = "whosthat.stages"
COMMAND = rf"(?:PYTHONPATH=([\w./]+) )?python -m {STAGES} ([\w-]+)"
LIGHT = ("fingerprint", "register")  # they may be all that runs, and are not worth the imports


def _run_stage(stage: str, folder: str, environment: dict[str, str]) -> None:
    os.chdir(folder)
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)  # for the stage's own workers
    sys.argv[1:] = [stage]
    runpy.run_module(STAGES, run_name="__main__")


def _own_stage(command: str, folder: str) -> str | None:
    """Its name, unless the command is a user's own, or runs another copy of the code."""
    if not (found := re.fullmatch(COMMAND, command)):
        return None
    is_ours = not found[1] or Path(folder, found[1]).resolve() == PACKAGE.parent.resolve()
    return found[2] if is_ours else None


@contextmanager
def forking_stages() -> Iterator[None]:
    """Around DVC in this process. It has no hook for how a command starts."""
    from dvc.stage import run
    from dvc.stage.exceptions import StageCmdFailedError

    in_shell = getattr(run, "_run", None)
    # Neither CUDA nor the frameworks of macOS survive a fork.
    if not in_shell or sys.platform != "linux" or shutil.which("nvidia-smi"):
        yield
        return
    context, is_warm = multiprocessing.get_context("forkserver"), False
    context.set_forkserver_preload(["whosthat.pipeline.preload"])

    def start(shell: str, command: str, /, **options: Any) -> None:
        nonlocal is_warm
        stage = _own_stage(command, options["cwd"])
        if not stage or (stage in LIGHT and not is_warm):
            in_shell(shell, command, **options)
            return
        is_warm = True
        process = context.Process(target=_run_stage, args=(stage, options["cwd"], options["env"]))
        process.start()
        try:
            process.join()
        except KeyboardInterrupt:  # the stage got it too, and DVC must keep its locks until it ends
            process.join()
        if process.exitcode:
            raise StageCmdFailedError(command, process.exitcode)

    run._run = start
    try:
        yield
    finally:
        run._run = in_shell
