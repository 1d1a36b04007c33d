"""Scoring on validation data, and which epoch to keep. Nothing here can reach a test set."""

import numpy as np
from scipy.special import log_softmax
from torch import nn

from whosthat.config.training import Recipe
from whosthat.data.dataset import Dataset
from whosthat.metrics import best_temperature, macro_accuracy
from whosthat.models.inference import logit_batches
from whosthat.records.names import COPIED_LEAKED


def validate(model: nn.Module, dataset: Dataset, names: list[str]) -> dict[str, float]:
    scores = {}
    for name, rows in dataset.sets("validation", names).items():
        targets, guesses, losses = dataset.targets[rows], list[int](), list[float]()
        for logits in logit_batches(model, dataset, rows):
            truth = targets[len(guesses) : len(guesses) + len(logits)]
            losses += (-log_softmax(logits, axis=1)[np.arange(len(truth)), truth]).tolist()
            guesses += logits.argmax(axis=1).tolist()
        scores[f"val/{name}/macro_top1"] = macro_accuracy(np.array(guesses) == targets, targets)
        scores[f"val/{name}/loss"] = float(np.mean(losses))
    return scores


def merit(scores: dict[str, float], recipe: Recipe) -> float:
    """Higher is better."""
    if recipe.keep == "highest-accuracy":
        return sum(scores[f"val/{name}/macro_top1"] for name in recipe.deciding_sets)
    return -sum(scores[f"val/{name}/loss"] for name in recipe.deciding_sets)


def fitted_temperature(model: nn.Module, dataset: Dataset, recipe: Recipe) -> float:
    honest = [name for name in recipe.validate_on if name != COPIED_LEAKED]
    rows = np.concatenate(list(dataset.sets("validation", honest).values()))
    logits = np.concatenate(list(logit_batches(model, dataset, rows)))
    return best_temperature(logits, dataset.targets[rows])
