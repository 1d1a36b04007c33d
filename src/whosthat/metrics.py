"""Scores. `hits` says for each image whether the model was right."""

import numpy as np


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
