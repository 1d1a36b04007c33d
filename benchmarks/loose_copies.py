"""Scores of the photo study without the test pictures that even resemble a training picture.

    python benchmarks/loose_copies.py pipelines/photos

Redrawings shade into copies. Here half of the edges suffice; the audit asks for three quarters.
"""

import sys
from functools import partial
from pathlib import Path

from whosthat.data.picture_set import PictureSet
from whosthat.duplicates import likeness
from whosthat.duplicates.signature import signature_of
from whosthat.machine import parallel_map
from whosthat.metrics import macro_accuracy
from whosthat.records.scores import read_predictions
from whosthat.workspace.layout import Workspace

likeness.SAME = 0.5


def _resembling(workspace: Workspace, labels: list[str]) -> list[str]:
    dataset, found = PictureSet(workspace, verify_shards=False), []
    images = dataset.images[dataset.images["label"].isin(labels) & ~dataset.images["leaked"]]
    for _, own in images.groupby("label"):
        trained, tested = (
            {row: signature_of(dataset.picture(row)) for row in own.index[own["split"] == side]}
            for side in ("train", "test")
        )
        for row, signature in tested.items():
            if any(likeness.are_copies(signature, other) for other in trained.values()):
                found.append(own.at[row, "id"])
    return found


if __name__ == "__main__":
    workspace = Workspace(Path(sys.argv[1])).colour(beside_silhouettes=False)
    classes = [[label] for label in PictureSet(workspace).labels]
    near = {
        name for names in parallel_map(partial(_resembling, workspace), classes) for name in names
    }
    for run in sorted(path.stem for path in workspace.result("scores").glob("*.json")):
        unseen = read_predictions(workspace, run).query("not leaked")
        far = unseen[~unseen["id"].isin(near)]
        score = macro_accuracy((far["guess_1"] == far["label"]).to_numpy(), far["label"].to_numpy())
        print(f"{run}: {score:.1%} on {len(far)} of {len(unseen)} pictures")
