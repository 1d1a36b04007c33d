"""`dvc repro`, with a line before each stage that says how far the whole run has come."""

import re
import subprocess
import sys
import time

from dvc.repo import Repo

from whosthat.pipeline.repository import tool_environment
from whosthat.workspace import Workspace

# The default pipeline on two cores. Only the proportions count once a few stages have run.
SECONDS = {
    "train@convnext": 170,
    "colour-train@siglip2": 150,
    "vlm-vectors": 80,
    "refit": 60,
    "colour-evaluate@siglip2": 50,
    "colour-release": 50,
    "train@scout": 35,
    "release": 30,
    "benchmark": 25,
    "colour-benchmark": 25,
    "evaluate@convnext": 25,
    "train@swift": 20,
}
OTHERS, STEADYING = 6, 60  # the pace is trusted as it comes to rest on more than a minute
STAGE = re.compile(rb"(Running stage|Stage) '([^']+)'")


class Progress:
    def __init__(self, stages: list[str], is_estimated: bool) -> None:
        self._waiting, self._total = set(stages), len(stages)
        self._is_estimated, self._expected, self._started = is_estimated, 0, time.monotonic()

    def skip(self, stage: str) -> None:
        self._waiting.discard(stage)

    def start(self, stage: str) -> str:
        """The time left is for all that remains, though DVC may skip some of it."""
        self.skip(stage)
        line, own = (
            f"[{self._total - len(self._waiting)}/{self._total}] {stage}",
            SECONDS.get(stage, OTHERS),
        )
        pace = (time.monotonic() - self._started + STEADYING) / (self._expected + STEADYING)
        left = pace * (own + sum(SECONDS.get(name, OTHERS) for name in self._waiting))
        self._expected += own
        return f"{line}: up to {left // 60 + 1:.0f} min left" if self._is_estimated else line


def repro_with_progress(workspace: Workspace) -> None:
    """A failure ends the command: DVC has said why."""
    with Repo(str(workspace.root)) as repo:
        stages = [stage.name for stage in repo.stage.collect(str(workspace.definition))]
    progress = Progress(stages, workspace.pipeline == "default" and "fetch" in stages)
    command, environment = [sys.executable, "-m", "dvc", "repro"], tool_environment()
    environment["PYTHONUNBUFFERED"] = "1"
    with subprocess.Popen(
        command, cwd=workspace.root, env=environment, stdout=subprocess.PIPE
    ) as dvc:
        for line in dvc.stdout or []:
            if found := STAGE.match(line):
                if found[1] == b"Stage":
                    progress.skip(found[2].decode())
                else:
                    line = f"{progress.start(found[2].decode())}\n".encode() + line
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
    if dvc.returncode:
        sys.exit(dvc.returncode)
