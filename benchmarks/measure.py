"""Wall time and peak memory of a command, with all its descendants: `measure.py COMMAND...`."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import psutil

OWN_SHARE = 0.01  # of a core. Sampling gigabytes four times a second took a tenth of one


def memory_of(root: psutil.Process) -> int:
    """Proportional set size: mapped shards count, and pages shared by workers count once."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(command: list[str], **options: Any) -> tuple[float, float]:
    """Seconds and megabytes."""
    started, peak = time.monotonic(), 0
    with subprocess.Popen(command, **options) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            before, peak = time.process_time(), max(peak, memory_of(root))
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0.25, (time.process_time() - before) / OWN_SHARE))
    if process.returncode:
        sys.exit(process.returncode)
    return time.monotonic() - started, peak / 1e6


def processor_seconds(command: list[str], **options: Any) -> tuple[str, float]:
    """Its output too. Exit code 1 with some output is an audit that found a leak."""
    before = sum(os.times()[2:4])
    outcome = subprocess.run(command, capture_output=True, text=True, **options)
    if outcome.returncode > 1 or (outcome.returncode and not outcome.stdout.startswith("{")):
        sys.exit(outcome.stdout + outcome.stderr)
    return outcome.stdout, sum(os.times()[2:4]) - before


if __name__ == "__main__":
    print("{:.1f} s, peak {:.0f} MB".format(*measure(sys.argv[1:])))
