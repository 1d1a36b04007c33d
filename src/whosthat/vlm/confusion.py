"""Confusion Rank: how near to the target, among all species, do the wrong guesses lie?"""

from typing import Any

import numpy as np

FEWEST_PAIRS, FEWEST_GUESSES = 30, 10  # below either, a few favourite names decide the median


def rank_table(similarities: np.ndarray) -> np.ndarray:
    """[target, guess]. The target itself has rank 1, and so its nearest other species rank 2."""
    others = similarities.copy()
    np.fill_diagonal(others, np.inf)
    return np.argsort(np.argsort(-others, axis=1, kind="stable"), axis=1) + 1


def confusion_rank(
    ranks: np.ndarray, targets: np.ndarray, guesses: np.ndarray, permutations: int, seed: int
) -> dict[str, Any]:
    """The median over wrong guesses, beside the medians after shuffling their targets."""
    wrong = targets != guesses
    targets, guesses, rng = targets[wrong], guesses[wrong], np.random.default_rng(seed)
    size = {"pairs": len(targets), "distinct_guesses": len(set(guesses))}
    size["enough"] = len(targets) >= FEWEST_PAIRS and len(set(guesses)) >= FEWEST_GUESSES
    if not len(targets):
        return {"rank": None, "null": None, "p": None, **size}
    medians = []
    for _ in range(permutations):
        shuffled = rng.permutation(targets)
        if (still_wrong := shuffled != guesses).any():
            medians.append(np.median(ranks[shuffled[still_wrong], guesses[still_wrong]]))
    median = float(np.median(ranks[targets, guesses]))
    p = (1 + sum(float(null) <= median for null in medians)) / (1 + len(medians))
    return {"rank": median, "null": float(np.median(medians)), "p": p, **size}
