"""When a model may be sure: thresholds, fitted on the logits of the weights that will carry them.

That takes images of its classes that its weights never saw, and out-of-distribution ones, which
show no class at all.
"""

from typing import Any

import numpy as np

from whosthat.config.results import ReleaseSettings
from whosthat.data.dataset import Dataset
from whosthat.data.ood import RELEASE_SEED, outlines, photo_pieces, shapes
from whosthat.deploy.predictor import OnnxModel, calibrated
from whosthat.imaging.preprocess import laid_on, square_pixels, to_input
from whosthat.models.classifier import input_batches

# Shares of the out-of-distribution images: whose best logit may pass in colour, where that also
# chooses the model; and of which a silhouette model may be sure.
OOD_ABOVE, SURE_OF_OOD = 0.05, 0.03
NOISY_IMAGES = 600
LOOKALIKES = 2  # so many of them, taken for one class, raise its threshold
UNUSUAL = 0.05  # without such images, the share of right answers that counts as unusual
UNFAMILIAR, ROOM = 0.02, 4  # and the share of validation pictures that counts as far from training


def _ood_images(dataset: Dataset) -> np.ndarray:
    size, photos = dataset.image_size, photo_pieces(64, RELEASE_SEED)
    if not dataset.colour:
        grey = [np.asarray(photo.convert("L").resize((size, size))) for photo in photos]
        return np.concatenate([outlines(500, size, RELEASE_SEED), grey])
    pictures = [*(laid_on("white", shape) for shape in shapes(48, RELEASE_SEED)), *photos]
    return np.stack([square_pixels(picture, size, dataset.colour["trim"]) for picture in pictures])


def _lowest_logit(logits: np.ndarray, is_confident: np.ndarray, colour: bool) -> float:
    """From each out-of-distribution image's best logit, and whether its probability passes."""
    if colour:
        return round(float(np.quantile(logits, 1 - OOD_ABOVE)), 4)
    passing = np.where(is_confident, logits, np.median(logits))
    return round(float(np.quantile(passing, 1 - SURE_OF_OOD)), 4)


def _familiar_floor(nearness: np.ndarray) -> float:
    """A few validation pictures show little of how far one may lie, so they get more room."""
    floor = np.quantile(nearness, UNFAMILIAR)
    return round(float(floor - ROOM * abs(floor) / len(nearness)), 4)


def shared_threshold(confidences: np.ndarray, hits: np.ndarray, lowest: float, aim: float) -> float:
    """The lowest above which the share `aim` of the answers is right. 1 if there is none."""
    for candidate in [lowest, *np.sort(confidences[confidences > lowest])]:
        if (sure := confidences > candidate).any() and hits[sure].mean() >= aim:
            return float(candidate)
    return 1


def class_thresholds(shared: float, ood: np.ndarray) -> list[float]:
    """From probabilities as (images, classes). A disc must not be surely Voltorb."""
    ood, limits = ood[ood.max(axis=1) > shared], np.zeros(ood.shape[1])
    np.maximum.at(limits, ood.argmax(axis=1), ood.max(axis=1))
    limits *= np.bincount(ood.argmax(axis=1), minlength=len(limits)) >= LOOKALIKES
    return np.maximum(shared, limits).round(5).tolist()


def logits_for(model: OnnxModel, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([*map(model.logits, input_batches(dataset, rows))])


def _noisy_threshold(model: OnnxModel, dataset: Dataset, rows: np.ndarray, aim: float) -> float:
    """From noisy copies of the same outlines. In a haze, templates trust a wrong match."""
    groups = dataset.images["group"]
    copies = np.flatnonzero(groups.isin(groups.iloc[rows]) & ~dataset.is_original)
    if not copies.size:
        return 1
    copies = np.random.default_rng(0).permutation(copies)[:NOISY_IMAGES]
    chances = calibrated(logits_for(model, dataset, copies), model.metadata["temperature"], None)
    hits = chances.argmax(axis=1) == dataset.targets[copies]
    return round(shared_threshold(chances.max(axis=1), hits, 0.5, aim), 5)


def fit_rejection(
    model: OnnxModel, dataset: Dataset, rows: np.ndarray, own: np.ndarray, settings: ReleaseSettings
) -> dict[str, Any]:
    """Entries for the file's metadata. `own` has its logits for the `rows`.

    A user's own classes may be shapes or the things in the photos, so neither is tried on them.
    Their best logit tells how near they lie to training, and its floor comes from the `rows`.
    """
    temperature, hits = model.metadata["temperature"], own.argmax(axis=1) == dataset.targets[rows]
    widest = round(float(np.quantile(own.std(axis=1), 0.9)), 5) if dataset.colour else None
    confidences = calibrated(own, temperature, widest).max(axis=1)
    lowest, lowest_logit, ood = settings.sure_above, None, own[:0]
    if any(dataset.numbers):
        inputs = to_input(_ood_images(dataset))
        batches = np.array_split(inputs, len(inputs) // dataset.batch)
        ood = np.concatenate([*map(model.logits, batches)])
        is_confident = calibrated(ood, temperature, widest).max(axis=1) > lowest
        best = ood.max(axis=1) / temperature
        lowest_logit = _lowest_logit(best, is_confident, bool(dataset.colour))
        confidences *= own.max(axis=1) / temperature > lowest_logit
        ood = ood[best > lowest_logit]
    else:
        lowest_logit = _familiar_floor(own.max(axis=1) / temperature)
        if hits.any():  # of two classes, one always has half
            lowest = max(lowest, np.quantile(confidences[hits], UNUSUAL))
    shared = shared_threshold(confidences, hits, lowest, settings.right_when_sure)
    limits = class_thresholds(shared, calibrated(ood, temperature, widest))
    entries = {"sure_above": limits, "lowest_logit": lowest_logit, "widest_spread": widest}
    if dataset.colour:
        return entries
    noisy = _noisy_threshold(model, dataset, rows, settings.right_when_sure)
    return entries | {"noisy_sure_above": noisy}
