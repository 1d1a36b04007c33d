"""Confusion Rank: how near to the target, among all species, do the wrong guesses lie?"""

from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.vlm import SummarySettings
from whosthat.storage import Bundle
from whosthat.vlm.naming import without_priors
from whosthat.vlm.space import Vectors

FEWEST_PAIRS, FEWEST_GUESSES = 30, 10  # below either, a few favourite names decide the median
RANKED_SPACES = ("standardised", "raw")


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


def wrong_guesses(answers: pd.DataFrame, likelihoods: Bundle, names: list[str]) -> pd.DataFrame:
    """`source`, `label` and `guess`. A guess outside the gallery has no vector, and no rank."""
    sampled = answers.assign(source="sampled-" + answers["style"])[["source", "label", "guess"]]
    likeliest = np.array(names)[without_priors(likelihoods.array("scores")).argmax(axis=1)]
    ranked = {"source": "likelihood", "label": likelihoods.facts["labels"], "guess": likeliest}
    pairs = pd.concat([sampled, pd.DataFrame(ranked)], ignore_index=True)
    pairs["source"] = pairs["source"].astype("category")  # a source without a pair is still listed
    return pairs[pairs["guess"].isin(names) & (pairs["guess"] != pairs["label"])]


def confusion_ranks(
    pairs: pd.DataFrame, vectors: Vectors, layer: int, settings: SummarySettings
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The figures by source and space, and the pairs with their ranks."""
    tables = {space: rank_table(vectors.similarities(layer, space)) for space in RANKED_SPACES}
    targets, guesses = (
        pd.Index(vectors.names).get_indexer(pairs[key]) for key in ("label", "guess")
    )
    figures: dict[str, Any] = {}
    for source in pairs["source"].cat.categories:
        own = (pairs["source"] == source).to_numpy()
        draws = targets[own], guesses[own], settings.permutations, settings.seed
        figures[source] = {space: confusion_rank(tables[space], *draws) for space in RANKED_SPACES}
    return figures, pairs.assign(
        **{space: tables[space][targets, guesses] for space in RANKED_SPACES}
    )
