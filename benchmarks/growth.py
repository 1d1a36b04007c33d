"""Time and peak memory of the data stages and of one epoch, at one and ten times the images.

Run it from the repository, after `dvc repro fetch`. The extra files are the real ones, turned by
3 to 27 degrees. They keep their species, which is the hardest case for grouping.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import measure
from PIL import Image, ImageSequence
from ruamel.yaml import YAML

from whosthat.config.params import load_params
from whosthat.data.shards import LOCATION, Item, Shards, write_shards
from whosthat.imaging.decode import read_frames
from whosthat.pipeline.definition import write_definition
from whosthat.system import parallel_map
from whosthat.workspace import Workspace

STAGES = ["ingest", "silhouettes", "noise", "split", "validate", "train swift"]
FRAMES_KEPT = 8


def _turned(task: tuple[bytes, int]) -> bytes:
    """Shortened animations keep this benchmark to minutes. Both sizes get the same treatment."""
    content, degrees = task
    if content.startswith(b"GIF"):
        frames = [
            f.convert("RGBA") for f in ImageSequence.Iterator(Image.open(io.BytesIO(content)))
        ]
        frames = frames[:: max(1, len(frames) // FRAMES_KEPT)][:FRAMES_KEPT]
    else:
        frames = read_frames(content, [0])
    first, *rest = (frame.rotate(degrees, expand=True) for frame in frames)
    first.save(file := io.BytesIO(), "PNG", save_all=True, append_images=rest, compress_level=1)
    return file.getvalue()


def _copies(fetched: Shards, times: int) -> Iterator[Item]:
    rows = fetched.manifest.drop(columns=LOCATION).to_dict("records")
    for copy in range(times):
        contents = parallel_map(_turned, ((content, 3 * copy) for content in fetched))
        for row, content in zip(rows, contents, strict=True):
            yield row | {"id": f"{row['id']}/{copy}"}, content


def _run_stages(folder: Path, times: int) -> list[tuple[float, float]]:
    (folder / "data").mkdir()
    shutil.copy("data/species.csv", folder / "data")
    write_shards(folder / "data/fetched", _copies(Shards(Path("data/fetched")), times))
    params = YAML().load(Path("params.yaml"))
    params["train"]["swift"].update(epochs=1, steps_per_epoch=None)
    YAML().dump(params, folder / "params.yaml")
    write_definition(Workspace(folder), load_params(folder / "params.yaml"))
    command = [sys.executable, "-m", "whosthat.stages"]
    subprocess.run([*command, "fingerprint"], cwd=folder, check=True)
    quietly = {"cwd": folder, "stdout": subprocess.DEVNULL}
    figures = [measure([*command, *stage.split()], **quietly) for stage in STAGES]
    sizes = {name: len(Shards(folder / "data" / name)) for name in ("raw", "silhouettes", "noise")}
    print(f"{times}×: {sizes}", flush=True)
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        once, tenfold = _run_stages(Path(small), 1), _run_stages(Path(large), 10)
    print("| Stage | Seconds | at 10× | Growth | Peak MB | at 10× | Growth |")
    for stage, before, after in zip(STAGES, once, tenfold, strict=True):
        cells = [f"{a:.0f} | {b:.0f} | {b / a:.1f}×" for a, b in zip(before, after, strict=True)]
        print(f"| `{stage}` | {' | '.join(cells)} |")
