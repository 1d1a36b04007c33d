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
    """The median over distinct wrong pairs, beside the medians after permuting the species.

    One picture's guesses resemble one another, so they all go to one other species.
    """
    targets, guesses = np.unique(np.stack([targets, guesses])[:, targets != guesses], axis=1)
    (species, members), rng = np.unique(targets, return_inverse=True), np.random.default_rng(seed)
    size = {"pairs": len(targets), "distinct_guesses": len(set(guesses))}
    size["enough"] = len(targets) >= FEWEST_PAIRS and len(set(guesses)) >= FEWEST_GUESSES
    if not len(targets):
        return {"rank": None, "null": None, "p": None, **size}
    medians = []
    for _ in range(permutations):
        shuffled = rng.permutation(species)[members]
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
    pairs: pd.DataFrame, vectors: Vectors, layer: int, dinov2: np.ndarray, settings: SummarySettings
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The figures by source and space, and the pairs with their ranks.

    A model's own space may flatter its guesses, so they are also ranked by `dinov2`'s similarities.
    """
    tables = {space: rank_table(vectors.similarities(layer, space)) for space in RANKED_SPACES}
    tables["dinov2"], (targets, guesses) = rank_table(dinov2), _rows(pairs, vectors)
    figures: dict[str, Any] = {}
    for source in pairs["source"].cat.categories:
        own = (pairs["source"] == source).to_numpy()
        draws = targets[own], guesses[own], settings.permutations, settings.seed
        figures[source] = {space: confusion_rank(table, *draws) for space, table in tables.items()}
    return figures, pairs.assign(**{key: table[targets, guesses] for key, table in tables.items()})


def _rows(pairs: pd.DataFrame, vectors: Vectors) -> tuple[np.ndarray, ...]:
    return tuple(pd.Index(vectors.names).get_indexer(pairs[key]) for key in ("label", "guess"))


def ranks_by_layer(pairs: pd.DataFrame, vectors: Vectors) -> list[float]:
    """Of all the distinct wrong pairs."""
    rows = _rows(pairs.drop_duplicates(["label", "guess"]), vectors)
    tables = (rank_table(vectors.similarities(layer, "standardised")) for layer in vectors.layers)
    return [float(np.median(table[rows])) for table in tables] if len(pairs) else []
