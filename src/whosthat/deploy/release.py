"""The release: rejection thresholds, and two ONNX files that carry them.

A model is sure of a class above its threshold. These are fitted on validation images, and on
out-of-distribution ones, which show no class at all.
"""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from whosthat.config.params import Task
from whosthat.config.results import ReleaseSettings
from whosthat.data.dataset import Dataset
from whosthat.data.ood import photo_pieces, shapes
from whosthat.deploy.export import export_run, require_agreement
from whosthat.deploy.predictor import calibrated
from whosthat.imaging.preprocess import laid_on, square_pixels, to_input
from whosthat.imaging.silhouette import silhouette_of
from whosthat.models.inference import Run, logit_batches, logits_of
from whosthat.records import drop_resume_files, read_record
from whosthat.storage import atomic_write, sha256_of, write_json
from whosthat.workspace import Workspace

# Each leaves room for the difference between these images and the next ones.
RIGHT_WHEN_SURE, SURE_OF_OOD = 0.94, 0.03
SURE_OF_SHAPES = 0.01  # for silhouettes, where other shapes pass over twice as often as ours
REJECTED = (
    0.05  # without out-of-distribution images, the share of right answers that counts as unusual
)
LOWEST = 0.5  # below it, the best guess is likelier wrong than right


def _ood_images(dataset: Dataset) -> np.ndarray:
    image_size = dataset.image_size
    if not dataset.colour:
        grey = [
            np.asarray(p.convert("L").resize((image_size, image_size)))
            for p in photo_pieces(64, seed=0)
        ]
        return np.stack(
            [*(silhouette_of(shape, image_size) for shape in shapes(3000, seed=0)), *grey]
        )
    drawn = [laid_on("white", shape) for shape in shapes(64, seed=0)]
    pictures = [*drawn, *photo_pieces(64, seed=0)]
    return np.stack(
        [square_pixels(picture, image_size, dataset.colour["trim"]) for picture in pictures]
    )


def thresholds(
    own: np.ndarray, targets: np.ndarray, ood: np.ndarray, passing: float = SURE_OF_OOD
) -> list[float]:
    """From probabilities as (images, classes). They are 1 if none makes the model right enough.

    A class must beat every out-of-distribution image that was taken for it, and a shared floor.
    """
    guesses, confidences, limits = own.argmax(axis=1), own.max(axis=1), np.zeros(own.shape[1])
    hits = guesses == targets
    np.maximum.at(limits, ood.argmax(axis=1), ood.max(axis=1))
    if len(ood):  # the image that set a limit would have passed, had it been left out
        allowed = int(passing * len(ood))
        floor = np.sort(limits)[-1 - allowed] if allowed < len(limits) else 0
    else:  # of two classes, one always has half
        floor = np.quantile(confidences[hits], REJECTED) if hits.any() else 1
    floor = max(LOWEST, floor)
    for candidate in [floor, *np.sort(confidences[confidences > floor])]:
        sure = confidences > np.maximum(candidate, limits[guesses])
        if sure.any() and hits[sure].mean() >= RIGHT_WHEN_SURE:
            return np.maximum(candidate, limits).round(5).tolist()
    return [1] * len(limits)


def fit_rejection(model: nn.Module, temperature: float, dataset: Dataset) -> dict[str, Any]:
    """Entries for the ONNX metadata.

    A user's own classes may be shapes or the things in the photos, so neither is tried on them.
    """
    name = dataset.main_test
    rows = dataset.sets("validation", [name])[name]
    logits = np.concatenate(list(logit_batches(model, dataset, rows)))
    ood = logits[:0]
    if any(dataset.numbers):
        pixels = _ood_images(dataset)
        batches = np.array_split(pixels, len(pixels) // dataset.batch)
        ood = np.concatenate([logits_of(model, to_input(batch)) for batch in batches])
    widest = round(float(np.quantile(logits.std(axis=1), 0.9)), 5) if dataset.colour else None
    own, others = (calibrated(found, temperature, widest) for found in (logits, ood))
    passing = SURE_OF_OOD if dataset.colour else SURE_OF_SHAPES
    limits = thresholds(own, dataset.targets[rows], others, passing)
    return {"sure_above": limits, "widest_spread": widest}


def release(workspace: Workspace, params: Task) -> None:
    """Export the refit for use, and the run that never saw the tests for measuring."""
    settings: ReleaseSettings = params.release
    winner, refit = Run.load(workspace, workspace.model("selected")), workspace.model("refit")
    # The refit has seen the validation images, and so takes these thresholds too.
    with winner.predicting(workspace) as model:
        rejection = fit_rejection(model, winner.card.temperature, winner.dataset)

    def export(run: Run, draft: Path) -> dict[str, Any]:
        export_run(run, draft, rejection)
        agreement = require_agreement(run.model, draft, run.dataset, settings.tolerance)
        facts = {"sha256": sha256_of(draft), "run": run.record.name, "record": run.record.digest}
        return facts | {"lowest_threshold": min(rejection["sure_above"]), "agreement": agreement}

    files = workspace.export(), workspace.export("-holdout")
    with atomic_write(*files, workspace.result("release.json")) as (released, holdout, summary):
        facts = held_out = export(winner, holdout)
        if read_record(refit).digest == winner.record.digest:
            shutil.copyfile(holdout, released)
        else:
            facts = export(Run.load(workspace, refit), released)
        names = [{"file": f"models/{file.name}"} for file in files]
        write_json(summary, {"released": names[0] | facts, "holdout": names[1] | held_out})
    drop_resume_files(workspace, refit)
    print(f"Exported {facts['run']} as {names[0]['file']}.")
