"""What a pretrained network's embeddings say of a data set: wrong labels, and near or odd pictures.

The thresholds were set on one half of each set in docs/results.md.
"""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from whosthat.config.training import Recipe
from whosthat.hardware import choose_device
from whosthat.imaging.preprocess import square_pixels, to_input
from whosthat.metrics import macro_accuracy
from whosthat.models.backbone import describe_backbone
from whosthat.models.encoding import ENCODING_BATCH, in_precision
from whosthat.models.familiarity import WIDTH, embedded
from whosthat.models.inference import logits_of
from whosthat.models.kernel import Projection, fit_kernel_ridge
from whosthat.models.pretrained import backbone_classifier
from whosthat.system import track

RECIPE = Recipe(model="dinov2", size=154, cpu_bfloat16=True)
COMPONENTS, LANDMARKS, FEWEST_PICTURES = 192, 2048, 5  # the last, for a class to be judged
# A label is suspect if another class is that much likelier. Where few are noise, it takes more.
ODDS, CLEAN_ODDS, NOISE_EXPLAINS = 3.3, 20, 0.04
SAME_OBJECT = 0.8  # cosine similarity, about the set's mean
TOPIC_NEIGHBOUR, FEWEST_FOR_A_TOPIC, OFF_TOPIC = 10, 50, 2.5
ROWS_AT_ONCE, EVERY = 1024, 23


def condensed(features: np.ndarray) -> Tensor:
    """A frozen backbone's deepest, after a sample of the rest, which know more of colour."""
    return torch.from_numpy(np.hstack([features[:, :-WIDTH:EVERY], features[:, -WIDTH:]]))


def features_of(thumbnails: Sequence[bytes]) -> Tensor:
    spec = describe_backbone(RECIPE, RECIPE.size)
    encoder = backbone_classifier(RECIPE.model, spec, 1, 3, pretrained=True).encoder
    encoder, found = in_precision(encoder.to(choose_device("auto")), RECIPE), []
    starts = range(0, len(thumbnails), ENCODING_BATCH)
    for start in track(starts, len(starts), "Encoding"):
        pictures = map(Image.open, map(io.BytesIO, thumbnails[start : start + ENCODING_BATCH]))
        pixels = np.stack([square_pixels(picture, spec.size, False) for picture in pictures])
        found.append(condensed(logits_of(encoder, to_input(pixels))))
    return torch.cat(found)


def _calibrated(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities, and for each label the chance that it is noise. The fit finds how much is."""
    rows, others = np.arange(len(targets)), scores.shape[1] - 1

    def chances(scale: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
        own = softmax(scores * np.exp(scale), axis=1)[rows, targets]
        return own * (1 - noise), (1 - own) * noise / others

    def loss(values: np.ndarray) -> float:
        return -float(np.log(sum(chances(*values))).mean())

    scale, noise = minimize(loss, [2, 0.05], bounds=[(0, 5), (0.005, 0.4)]).x
    right, wrong = chances(scale, noise)
    return softmax(scores * np.exp(scale), axis=1), wrong / (right + wrong)


def out_of_fold(features: Tensor, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    points = Projection.of(features[:: len(features) // 8192 + 1], COMPONENTS)(features)
    fit = fit_kernel_ridge(points, torch.from_numpy(targets), targets.max() + 1, groups, LANDMARKS)
    return fit.out_of_fold.double().numpy()


def suspect_labels(features: Tensor, pictures: pd.DataFrame) -> list[dict[str, Any]] | str:
    """From `id`, `label` and `group`: the most suspect first, or else why none can be judged."""
    enough = pictures.groupby("label")["group"].transform("nunique") >= FEWEST_PICTURES
    pictures, features = pictures[enough], features[enough.tolist()]
    targets, labels = pd.factorize(pictures["label"], sort=True)
    if len(labels) < 2:
        return f"it needs two classes of {FEWEST_PICTURES} different pictures"
    scores = out_of_fold(features, targets, pictures["group"].to_numpy())
    guesses, chance = scores.argmax(axis=1), 1 / len(labels)
    if macro_accuracy(guesses == targets, targets) < chance + 0.3 * (1 - chance):
        return "the backbone can hardly tell these classes apart"
    chances, noise = _calibrated(scores, targets)
    best, own = chances.max(axis=1), chances[np.arange(len(targets)), targets]
    table = pd.DataFrame({"path": pictures["id"], "label": pictures["label"]})
    table = table.assign(suggested=labels[guesses], score=np.round(best / (best + own), 5))
    suspects = table[best > np.where(noise > NOISE_EXPLAINS, ODDS, CLEAN_ODDS) * own]
    return suspects.sort_values("score", ascending=False, kind="stable").to_dict("records")


def nearest(
    queries: Tensor, known: Tensor, count: int, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and rows. With `groups`, the two are one set, and a copy is no neighbour."""
    found = []
    for start in range(0, len(queries), ROWS_AT_ONCE):
        likeness = queries[start : start + ROWS_AT_ONCE] @ known.T
        if groups is not None:
            likeness[torch.from_numpy(groups[start : start + ROWS_AT_ONCE, None] == groups)] = -1
        found.append(likeness.topk(min(count, len(known))))
    values, rows = (torch.cat(part).numpy() for part in zip(*found, strict=True))
    return values, rows


def centred(embeddings: Tensor, reference: Tensor) -> Tensor:
    """Without what all pictures have in common."""
    return functional.normalize(embeddings - reference.mean(dim=0))


def same_objects(features: Tensor, groups: np.ndarray) -> list[tuple[int, int]]:
    embeddings = embedded(features, reads_blocks=True)
    points = centred(embeddings, embeddings)
    likeness, rows = nearest(points, points, 1, groups)
    return [(row, int(rows[row, 0])) for row in np.flatnonzero(likeness > SAME_OBJECT).tolist()]


def off_topic(features: Tensor, groups: np.ndarray) -> list[int] | str:
    """Those that lie far beyond the usual distance from their tenth nearest picture."""
    if len(set(groups)) < FEWEST_FOR_A_TOPIC:
        return f"it needs {FEWEST_FOR_A_TOPIC} different pictures"
    embeddings = embedded(features, reads_blocks=True)
    distances = 1 - nearest(embeddings, embeddings, TOPIC_NEIGHBOUR, groups)[0][:, -1]
    usual, high = np.quantile(distances, [0.5, 0.84])
    return np.flatnonzero(distances > usual + OFF_TOPIC * max(high - usual, 0.03)).tolist()
