"""Time and memory of `whosthat audit` on the real photos, and on ten times as many.

    python benchmarks/audit_growth.py PHOTOS

The larger folder holds each photo at ten angles. The audit takes those for different pictures, so
it finds about ten times the groups.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import measure

from whosthat.imaging.preprocess import picture_of
from whosthat.system import parallel_map

ANGLES = range(0, 350, 35)


def _write_turned(folder: Path, file: Path) -> None:
    picture = picture_of(file.read_bytes())
    (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
    for angle in ANGLES:
        turned = picture.rotate(angle, 2, fillcolor=picture.getpixel((0, 0)))
        turned.save(folder / file.parent.name / f"{file.name}-{angle}.jpg", quality=90)


def _audit(images: Path, work: Path) -> None:
    command = [Path(sys.executable).with_name("whosthat"), "audit", images, "--json"]
    before = sum(os.times()[2:4])
    with (work / "found.json").open("w") as output:
        seconds, megabytes = measure([*command, "--page", work / "page.html"], stdout=output)
    found = json.loads((work / "found.json").read_text())
    processor = sum(os.times()[2:4]) - before
    sizes = f"{found['images']:,} images, {len(found['groups']):,} groups"
    print(f"{sizes}: {seconds:.0f} s, {processor:.0f} CPU s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    photos = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        _audit(photos, work)
        list(parallel_map(partial(_write_turned, work / "turned"), photos.glob("*/*")))
        _audit(work / "turned", work)
