"""A line before each stage that says how far the whole run has come."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

# The default pipeline on two cores. Only the proportions count once a few stages have run.
SECONDS = {
    "fetch": 8,
    "ingest": 10,
    "silhouettes": 11,
    "train@convnext": 130,
    "train@template": 4,
    "train": 18,
    "evaluate@convnext": 17,
    "refit": 50,
    "release": 25,
    "benchmark": 18,
    "vlm-vectors": 65,
    "colour-pictures": 14,
    "colour-duplicates": 14,
    "colour-train": 110,
    "colour-evaluate": 27,
    "colour-release": 44,
    "colour-benchmark": 18,
}
OTHERS, STEADYING = 4, 60  # the pace is trusted as it comes to rest on more than a minute
STAGE = re.compile(r"(Running stage|Stage) '([^']+)'")


def _seconds(stage: str) -> int:
    """A run of the user's own counts as any run of its stage."""
    return SECONDS.get(stage, SECONDS.get(stage.partition("@")[0], OTHERS))


class Progress(logging.Handler):
    def __init__(self, stages: list[str], is_estimated: bool) -> None:
        super().__init__()
        self._waiting, self._total = set(stages), len(stages)
        self._is_estimated, self._expected, self._started = is_estimated, 0, time.monotonic()

    def skip(self, stage: str) -> None:
        self._waiting.discard(stage)

    def start(self, stage: str) -> str:
        """The time left is for all that remains, though DVC may skip some of it."""
        self.skip(stage)
        line = f"[{self._total - len(self._waiting)}/{self._total}] {stage}"
        own = _seconds(stage)
        pace = (time.monotonic() - self._started + STEADYING) / (self._expected + STEADYING)
        left = pace * (own + sum(map(_seconds, self._waiting)))
        self._expected += own
        return f"{line}: up to {left // 60 + 1:.0f} min left" if self._is_estimated else line

    def emit(self, record: logging.LogRecord) -> None:
        if found := STAGE.match(record.getMessage()):
            if found[1] == "Stage":
                self.skip(found[2])
            else:
                print(self.start(found[2]), flush=True)


@contextmanager
def showing_progress(stages: list[str], is_estimated: bool) -> Iterator[None]:
    """Around DVC in this process, whose log names each stage that it runs or skips."""
    log = logging.getLogger("dvc.stage")
    log.addHandler(progress := Progress(stages, is_estimated))
    try:
        yield
    finally:
        log.removeHandler(progress)
