"""Wall time of `whosthat` from a cold process, beside a script that loads the PyTorch checkpoint.

Run it in a finished pipeline's folder. The files are that pipeline's drawings, at 475 pixels.
"""

import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from forms import black_on_transparent, black_on_white, saved
from PIL import ImageOps

from whosthat.data.shards import Shards
from whosthat.imaging.decode import read_frames

WHOSTHAT = Path(sys.executable).with_name("whosthat")
BASELINE = """
import sys, pathlib, PIL.Image
from whosthat.imaging.preprocess import to_input
from whosthat.imaging.silhouette import silhouette_of
from whosthat.models.checkpoint import load_checkpoint
from whosthat.models.inference import logits_of
model, card = load_checkpoint(pathlib.Path("models/refit/checkpoint.safetensors"))
for file in sys.argv[1:]:
    pixels = silhouette_of(PIL.Image.open(file), card.image_size)
    print(card.labels[logits_of(model, to_input(pixels[None])).argmax()])
"""
KINDS = {
    "transparent": lambda frame: black_on_transparent(frame.getchannel("A"), None),
    "on-white": lambda frame: black_on_white(frame.getchannel("A"), None),
    "colour": lambda frame: saved(ImageOps.pad(frame, (475, 475)), compress_level=3),
}


def report(name, repeats, *command):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    print(f"{name}: {median(times):.2f} s", flush=True)


if __name__ == "__main__":
    raw = Shards(Path("data/raw"))
    rows = raw.manifest.index[raw.manifest["style"] == "dream-world"][::4]
    frames = [read_frames(raw.item(row).tobytes(), [0])[0] for row in rows]
    report("--help", 5, WHOSTHAT, "--help")
    with tempfile.TemporaryDirectory() as temporary:
        for kind, make in KINDS.items():
            (folder := Path(temporary, kind)).mkdir()
            for number, content in enumerate(islice(cycle(map(make, frames)), 1000)):
                (folder / f"{number}.png").write_bytes(content)
            report(f"1 {kind}", 5, WHOSTHAT, "identify", folder / "0.png")
            report(f"1,000 {kind}", 1, WHOSTHAT, "identify", folder)
        files = sorted(Path(temporary, "transparent").iterdir())
        report("1 transparent, baseline", 3, sys.executable, "-c", BASELINE, files[0])
        report("1,000 transparent, baseline", 1, sys.executable, "-c", BASELINE, *files)
