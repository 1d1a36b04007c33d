"""Scores. `hits` says for each image whether the model was right."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

GUESSES = 5


def ranked_guesses(scores: np.ndarray) -> np.ndarray:
    """(images, classes) to the indexes of each image's best few classes."""
    return np.argsort(-scores, axis=-1, kind="stable")[:, :GUESSES].copy()


def guess_columns(ranked: np.ndarray, labels: list[str]) -> dict[str, np.ndarray]:
    names = np.array(labels, dtype=object)[ranked]
    return {f"guess_{place}": column for place, column in enumerate(names.T, start=1)}


def class_accuracies(hits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One accuracy for each class that has images."""
    _, classes = np.unique(labels, return_inverse=True)
    return np.bincount(classes, weights=hits) / np.bincount(classes)


def macro_accuracy(hits: np.ndarray, labels: np.ndarray) -> float:
    return float(class_accuracies(hits, labels).mean())


def bootstrap_interval(
    hits: np.ndarray, labels: np.ndarray, resamples: int, seed: int
) -> tuple[float, float]:
    """95% interval of the macro accuracy.

    Classes are resampled, not images: frames and noisy copies of one outline are not independent.
    """
    accuracies, rng = class_accuracies(hits, labels), np.random.default_rng(seed)
    means = [rng.choice(accuracies, len(accuracies)).mean() for _ in range(resamples)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def paired_difference(
    ours: np.ndarray, theirs: np.ndarray, labels: np.ndarray, resamples: int, seed: int
) -> tuple[float, float, float]:
    """The gain in macro accuracy, and its 95% interval. Each side has hits as (seeds, images).

    A resample draws the same classes for both sides, so that their difficulty cancels out, and
    draws each side's seeds anew.
    """
    sides = [np.array([class_accuracies(hits, labels) for hits in side]) for side in (ours, theirs)]
    rng, gains = np.random.default_rng(seed), []
    for _ in range(resamples):
        first, second = (rng.choice(side, len(side)).mean(axis=0) for side in sides)
        gains.append(rng.choice(first - second, len(first)).mean())
    low, high = np.quantile(gains, [0.025, 0.975])
    return float(sides[0].mean() - sides[1].mean()), float(low), float(high)


def wilson(share: float, count: int) -> tuple[float, float]:
    """95% interval of a share of independent trials."""
    weight = 1.96**2 / count
    reach = (weight * share * (1 - share) + weight**2 / 4) ** 0.5
    return (share + weight / 2 - reach) / (1 + weight), (share + weight / 2 + reach) / (1 + weight)


def paired_interval(gained: int, lost: int, count: int) -> tuple[float, float]:
    """95% interval of the difference of two accuracies on the same images (Agresti and Min)."""
    count, gain = count + 2, (gained - lost) / (count + 2)
    reach = 1.96 * (((gained + lost + 1) / count - gain**2) / count) ** 0.5
    return max(-1, gain - reach), min(1, gain + reach)


def group_interval(
    hits: np.ndarray, labels: np.ndarray, groups: np.ndarray, resamples: int, seed: int
) -> tuple[float, float]:
    """95% interval of the macro accuracy, resampling groups of copies: classes may be only two."""
    classes, members = (np.unique(keys, return_inverse=True)[1] for keys in (labels, groups))
    count, rng, means = members.max() + 1, np.random.default_rng(seed), []
    for _ in range(resamples):
        weights = np.bincount(rng.integers(count, size=count), minlength=count)[members]
        right, drawn = np.bincount(classes, weights * hits), np.bincount(classes, weights)
        means.append(np.mean(right[drawn > 0] / drawn[drawn > 0]))
    low, high = np.quantile(means, [0.025, 0.975])
    # Resampling finds no uncertainty in a small test without a mistake. Wilson's interval does.
    floor, ceiling = wilson(macro_accuracy(hits, labels), count)
    return float(min(low, floor)), float(max(high, ceiling))


def best_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """The divisor of the logits that gives the lowest log loss.

    As in Platt's method, the targets are smoothed a little: a few right answers prove no certainty.
    """
    smoothing, rows = 1 / (len(targets) + 2), np.arange(len(targets))

    def loss(exponent: float) -> float:
        logs = log_softmax(logits.astype(np.float64) / np.exp(exponent), axis=1)
        return -float((1 - smoothing) * logs[rows, targets].mean() + smoothing * logs.mean())

    return round(float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)), 4)
