"""The probability above which a model is sure of each class: from validation, and strangers."""

from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from whosthat.data.dataset import Dataset
from whosthat.data.strangers import photo_pieces, shapes
from whosthat.deploy.runtime import calibrated
from whosthat.imaging.preprocess import square_pixels, to_input
from whosthat.imaging.silhouette import silhouette_of
from whosthat.models.inference import logit_batches, logits_of

# Each leaves room for the difference between these images and the next ones.
RIGHT_WHEN_SURE, SURE_OF_STRANGERS = 0.94, 0.03
SURE_OF_SHAPES = 0.01  # for silhouettes, where other shapes pass over twice as often as ours
DOUBTED = 0.05  # without strangers, the share of right answers that counts as unusual
LOWEST = 0.5  # below it, the best guess is likelier wrong than right


def _strangers(dataset: Dataset) -> np.ndarray:
    side = dataset.side
    if not dataset.colour:
        grey = [np.asarray(p.convert("L").resize((side, side))) for p in photo_pieces(64, seed=0)]
        return np.stack([*(silhouette_of(shape, side) for shape in shapes(3000, seed=0)), *grey])
    drawn = [
        Image.alpha_composite(Image.new("RGBA", s.size, "white"), s) for s in shapes(64, seed=0)
    ]
    pictures = [*(shape.convert("RGB") for shape in drawn), *photo_pieces(64, seed=0)]
    return np.stack([square_pixels(picture, side, dataset.colour["trim"]) for picture in pictures])


def thresholds(
    own: np.ndarray, targets: np.ndarray, strange: np.ndarray, passing: float = SURE_OF_STRANGERS
) -> list[float]:
    """From probabilities as (images, classes). They are 1 if none makes the model right enough.

    A class must beat every stranger that was taken for it, and a floor that all classes share.
    """
    guesses, confidences, bars = own.argmax(axis=1), own.max(axis=1), np.zeros(own.shape[1])
    hits = guesses == targets
    np.maximum.at(bars, strange.argmax(axis=1), strange.max(axis=1))
    if len(strange):  # the stranger that set a bar would have passed, had it been left out
        allowed = int(passing * len(strange))
        floor = np.sort(bars)[-1 - allowed] if allowed < len(bars) else 0
    else:  # of two classes, one always has half
        floor = np.quantile(confidences[hits], DOUBTED) if hits.any() else 1
    floor = max(LOWEST, floor)
    for candidate in [floor, *np.sort(confidences[confidences > floor])]:
        sure = confidences > np.maximum(candidate, bars[guesses])
        if sure.any() and hits[sure].mean() >= RIGHT_WHEN_SURE:
            return np.maximum(candidate, bars).round(5).tolist()
    return [1] * len(bars)


def fit_doubt(model: nn.Module, temperature: float, dataset: Dataset) -> dict[str, Any]:
    """Entries for the ONNX metadata.

    A user's own classes may be shapes or the things in the photos, and so meet no strangers.
    """
    name = "unseen" if dataset.colour else "withheld-clean"
    rows = dataset.sets("validation", [name])[name]
    logits = np.concatenate(list(logit_batches(model, dataset, rows)))
    strange = logits[:0]
    if any(dataset.numbers):
        pixels = _strangers(dataset)
        batches = np.array_split(pixels, len(pixels) // dataset.batch)
        strange = np.concatenate([logits_of(model, to_input(batch)) for batch in batches])
    widest = round(float(np.quantile(logits.std(axis=1), 0.9)), 5) if dataset.colour else None
    own, others = (calibrated(found, temperature, widest) for found in (logits, strange))
    passing = SURE_OF_STRANGERS if dataset.colour else SURE_OF_SHAPES
    bars = thresholds(own, dataset.targets[rows], others, passing)
    return {"sure_above": bars, "widest_spread": widest}
