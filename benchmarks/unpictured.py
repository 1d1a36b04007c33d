"""The colour file on species without a training picture, beside its names alone.

python benchmarks/unpictured.py MIRROR/sprites/pokemon/other/official-artwork
"""

import sys
from pathlib import Path

import numpy as np
import torch

from whosthat.deploy.predictor import OnnxClassifier
from whosthat.imaging.preprocess import picture_of, square_pixels, to_input
from whosthat.models.encoding import in_precision
from whosthat.models.inference import Run
from whosthat.workspace import Workspace

if __name__ == "__main__":
    workspace = Workspace(Path.cwd()).colour(True)
    run, shipped = Run.load(workspace, workspace.model("refit")), OnnxClassifier(workspace.export())
    rows = np.arange(len(run.dataset.labels), len(run.card.labels))
    files = (Path(sys.argv[1], f"{run.card.numbers[row]}.png") for row in rows)
    steps = shipped.steps["size"], shipped.steps["trim"]
    images = np.stack([square_pixels(picture_of(file.read_bytes()), *steps) for file in files])
    batches = np.array_split(images, len(images) // 8)
    with torch.no_grad():
        encoder = in_precision(run.model.encoder, run.record.recipe)
        features = torch.cat([encoder(torch.from_numpy(to_input(b))) for b in batches])
        names = (features @ run.model.head.prototypes[:, : features.shape[1]].T).numpy()
    for name, logits in {
        "names alone": names,
        "file": np.concatenate([*map(shipped.logits, batches)]),
    }.items():
        print(f"{name}: {np.sum(logits.argmax(axis=1) == rows)} of {len(rows)}")
