"""What the exposure that we set shows: crowding out, and seeing a species without naming it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from whosthat.vlm.naming import by_species
from whosthat.vlm.space import Vectors, cosines, standardised


def by_exposure(
    answers: pd.DataFrame, exposures: dict[str, int], vectors: Vectors, layer: int
) -> tuple[dict[str, Any], pd.DataFrame]:
    """On the high pictures. A species is seen if its low picture is the nearest to its high one."""
    table = by_species(answers[answers["style"] == "high"])
    table["exposure"] = [exposures.get(name, 0) for name in table.index]
    high, low = (
        standardised(each[:, layer], each[:, layer]) for each in (vectors.high, vectors.low)
    )
    is_seen = cosines(high[vectors.low_rows], low).argmax(axis=1) == np.arange(len(low))
    table["seen"] = pd.Series(is_seen, np.array(vectors.names)[vectors.low_rows], dtype=float)
    levels = table.groupby("exposure", as_index=False).agg(
        species=("accuracy", "size"),
        named=("accuracy", "mean"),
        seen=("seen", "mean"),
        given_to_others=("given_to_others", "mean"),
    )
    taught = table[table["exposure"] > 0]
    figures: dict[str, Any] = {
        "naming_accuracy": taught["accuracy"].mean(),
        "taught_species": len(taught),
    }
    for key, is_named in {"seen_when_named": True, "seen_when_not_named": False}.items():
        seen = taught.loc[(taught["accuracy"] >= 0.5) == is_named, "seen"].dropna()
        figures[key] = seen.mean() if len(seen) else None
    if (
        min(taught["exposure"].nunique(), taught["given_to_others"].nunique()) > 1
        and len(taught) > 2
    ):
        test = spearmanr(taught["exposure"], taught["given_to_others"], alternative="greater")
        figures["crowding"] = {"rank_correlation": test.statistic, "p": test.pvalue}
    return figures, levels.fillna(0)
