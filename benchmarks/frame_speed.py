"""Time of a 1080p frame, and of the colour file beside transformers: `frame_speed.py FOLDER...`.

Each folder's pictures are enlarged to 1080 rows, as PNG and JPEG files. Run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from forms import saved
from PIL import Image, ImageOps
from transformers import SiglipVisionModel

from whosthat.data.folders import files_in
from whosthat.deploy.benchmark import time_in_turns
from whosthat.deploy.predictor import OnnxModel
from whosthat.hub import pinned_revision
from whosthat.identify import Identifier

FRAMES, COLD = 20, 3


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def time_frames(folder, identifier):
    files = sorted(files_in(folder).values())
    pictures = [Image.open(path).convert("RGB") for path in files[:: len(files) // FRAMES or 1]]
    for kind, options in {"JPEG": {"quality": 90}, "PNG": {"compress_level": 1}}.items():
        frames = [
            saved(ImageOps.pad(picture, (1920, 1080)), kind, **options) for picture in pictures
        ]
        for frame in frames[:COLD]:
            identifier.identify(frame)
        warm = np.quantile([seconds(identifier.identify, frame) for frame in frames], [0.5, 1])
        with tempfile.NamedTemporaryFile() as file:
            command, cold = [Path(sys.executable).with_name("whosthat"), "identify", file.name], []
            for frame in frames[:COLD]:
                Path(file.name).write_bytes(frame)
                cold.append(seconds(subprocess.run, command, check=True, capture_output=True))
        print(f"{folder.name}, {kind}: median {warm[0]:.3f} s, slowest {warm[1]:.3f} s;", end=" ")
        print(f"cold, slowest {max(cold):.2f} s")


@torch.inference_mode()
def time_colour_file(identifier):
    ours = OnnxModel(identifier.models["colour"].path)
    name, size = ours.metadata["model"], ours.metadata["preprocessing"]["size"]
    theirs = SiglipVisionModel.from_pretrained(name, revision=pinned_revision(name, None)).eval()
    predictors = {"onnx": ours.logits, "transformers": lambda x: theirs(torch.from_numpy(x))}
    inputs = np.random.default_rng(0).uniform(-1, 1, (1, 3, size, size)).astype(np.float32)
    print(time_in_turns(predictors, inputs, 3))


if __name__ == "__main__":
    models = Identifier()
    for argument in sys.argv[1:]:
        time_frames(Path(argument), models)
    time_colour_file(models)
