"""Confusion Rank for each source of guesses: sampled answers, and the likeliest names."""

from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.vlm import SummarySettings
from whosthat.records.bundles import Bundle
from whosthat.vlm.confusion import confusion_rank, rank_table
from whosthat.vlm.naming import without_priors
from whosthat.vlm.space import Vectors

SPACES = ("standardised", "raw")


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
    tables = {space: rank_table(vectors.similarities(layer, space)) for space in SPACES}
    targets, guesses = (
        pd.Index(vectors.names).get_indexer(pairs[key]) for key in ("label", "guess")
    )
    figures: dict[str, Any] = {}
    for source in pairs["source"].cat.categories:
        own = (pairs["source"] == source).to_numpy()
        draws = targets[own], guesses[own], settings.permutations, settings.seed
        figures[source] = {space: confusion_rank(tables[space], *draws) for space in SPACES}
    return figures, pairs.assign(**{space: tables[space][targets, guesses] for space in SPACES})
