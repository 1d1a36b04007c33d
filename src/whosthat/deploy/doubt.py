"""The probability above which a model is sure, from validation images and from strangers."""

import numpy as np
from PIL import Image
from scipy.special import softmax
from torch import nn

from whosthat.data.dataset import Dataset
from whosthat.data.strangers import photo_pieces, shapes
from whosthat.imaging.preprocess import square_pixels, to_input
from whosthat.imaging.silhouette import silhouette_of
from whosthat.models.inference import logit_batches, logits_of

# Each leaves room for the difference between these images and the next ones.
RIGHT_WHEN_SURE, SURE_OF_STRANGERS = 0.94, 0.02
DOUBTED = 0.05  # without strangers, the share of right answers that counts as unusual
LOWEST = 0.5  # below it, the best guess is likelier wrong than right


def _strangers(dataset: Dataset) -> np.ndarray:
    side = dataset.side
    if not dataset.colour:
        grey = [np.asarray(p.convert("L").resize((side, side))) for p in photo_pieces(64, seed=0)]
        return np.stack([*(silhouette_of(shape, side) for shape in shapes(600, seed=0)), *grey])
    drawn = [
        Image.alpha_composite(Image.new("RGBA", s.size, "white"), s) for s in shapes(64, seed=0)
    ]
    pictures = [*(shape.convert("RGB") for shape in drawn), *photo_pieces(64, seed=0)]
    return np.stack([square_pixels(picture, side, dataset.colour["trim"]) for picture in pictures])


def threshold(confidences: np.ndarray, hits: np.ndarray, of_strangers: np.ndarray) -> float:
    """The lowest that meets both aims. It is 1 if no threshold makes the model right enough."""
    if len(of_strangers):
        floor = max(LOWEST, np.quantile(of_strangers, 1 - SURE_OF_STRANGERS))
    else:  # of two classes, one always has half
        floor = max(LOWEST, np.quantile(confidences[hits], DOUBTED) if hits.any() else 1)
    for candidate in [floor, *np.sort(confidences[confidences > floor])]:
        if (sure := confidences > candidate).any() and hits[sure].mean() >= RIGHT_WHEN_SURE:
            return round(float(candidate), 5)
    return 1


def fit_threshold(model: nn.Module, temperature: float, dataset: Dataset) -> float:
    """A user's own classes may be shapes or the things in the photos, and so meet no strangers."""
    name = "unseen" if dataset.colour else "withheld-clean"
    rows = dataset.sets("validation", [name])[name]
    logits = np.concatenate(list(logit_batches(model, dataset, rows)))
    strange = logits[:0]
    if any(dataset.numbers):
        batches = np.array_split(_strangers(dataset), 16)
        strange = np.concatenate([logits_of(model, to_input(batch)) for batch in batches])
    own, others = (softmax(found / temperature, axis=1).max(axis=1) for found in (logits, strange))
    return threshold(own, logits.argmax(axis=1) == dataset.targets[rows], others)
