"""Scoring on validation data, and which epoch to keep. Nothing here can reach a test set."""

import numpy as np
from scipy.special import log_softmax
from torch import nn

from whosthat.config.training import Recipe
from whosthat.data.dataset import Dataset
from whosthat.metrics import macro_accuracy
from whosthat.models.inference import logit_batches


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
    if recipe.keep == "lowest-familiar-loss":
        familiar = [name for name in recipe.validate_on if name.startswith("familiar-")]
        return -sum(scores[f"val/{name}/loss"] for name in familiar)
    return sum(scores[f"val/{name}/macro_top1"] for name in recipe.validate_on)
