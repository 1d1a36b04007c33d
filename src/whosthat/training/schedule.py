"""The learning rate, and when to stop. Both follow from the history, and so survive a kill."""

import math

from whosthat.config.training import Recipe
from whosthat.training.selection import merit

History = list[dict[str, float]]
PLATEAU_FACTOR = 0.2


def cosine(step: int, steps: int, warmup: float) -> float:
    """Share of the peak learning rate: a linear rise, then half a cosine."""
    rising = round(steps * warmup)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def epochs_without_gain(history: History, recipe: Recipe) -> list[int]:
    """After each epoch, how long ago the best one was."""
    best, waits = -math.inf, list[int]()
    for scores in history:
        waits.append(0 if merit(scores, recipe) > best else waits[-1] + 1)
        best = max(best, merit(scores, recipe))
    return waits


def plateau(history: History, recipe: Recipe, patience: int) -> float:
    """Share of the first learning rate: it falls whenever `patience` more epochs bring no gain."""
    waits = epochs_without_gain(history, recipe)
    return PLATEAU_FACTOR ** sum(wait > 0 and wait % patience == 0 for wait in waits)


def out_of_patience(history: History, recipe: Recipe) -> bool:
    waits = epochs_without_gain(history, recipe)
    return bool(recipe.patience and waits and waits[-1] >= recipe.patience)
