"""Time and memory on a folder, and on ten times as many pictures.

    python benchmarks/growth_in_colour.py audit|repro FOLDER

The larger folder holds each picture bent in ten ways, which no affine transform undoes. So it has
about ten times the groups, and more near misses than a real one.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measure import measure
from peers import audit_command
from PIL import Image

from whosthat.imaging.preprocess import picture_of
from whosthat.system import parallel_map

TIMES, KNOTS, REACH = 10, 7, 0.07


def _write_bent(folder: Path, numbered: tuple[int, Path]) -> None:
    number, file = numbered
    pixels = np.asarray(picture_of(file.read_bytes()))
    (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
    size = pixels.shape[1::-1]
    grid = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
    for copy in range(TIMES):
        knots = np.random.default_rng([number, copy]).normal(0, REACH, (KNOTS, KNOTS, 2)) * size
        places = grid + cv2.resize(knots.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        bent = cv2.remap(pixels, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        Image.fromarray(bent).save(folder / file.parent.name / f"{number}-{copy}.jpg", quality=85)


def _measure(job: str, images: Path, work: Path) -> None:
    work.mkdir()
    command = audit_command(images, work, "--no-backbone")
    if job == "repro":
        subprocess.run(
            [command[0], "init", work, "--images", images], check=True, capture_output=True
        )
        command = ["dvc", "repro"]
    before = sum(os.times()[2:4])
    seconds, megabytes = measure(command, cwd=work, stdout=subprocess.DEVNULL)
    count, processor = len([*images.glob("*/*")]), sum(os.times()[2:4]) - before
    print(
        f"{count:,} images: {seconds:.0f} s, {processor:.0f} CPU s, {megabytes:.0f} MB", flush=True
    )


if __name__ == "__main__":
    job, folder = sys.argv[1], Path(sys.argv[2]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        _measure(job, folder, work / "small")
        list(
            parallel_map(partial(_write_bent, work / "bent"), enumerate(sorted(folder.glob("*/*"))))
        )
        _measure(job, work / "bent", work / "large")
