"""Does a low-resolution picture find its species among the high-resolution ones?"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.vlm import Study
from whosthat.errors import WhosthatError
from whosthat.metrics import wilson
from whosthat.storage import write_bundle
from whosthat.vlm.space import SPACES, Vectors, cosines, ranks_of, standardised
from whosthat.workspace import Workspace


def _ranks(vectors: Vectors, layer: int, space: str, among: np.ndarray, basis: np.ndarray) -> Any:
    """Each style is standardised on its own pictures of the `basis` species."""
    asked = among[vectors.low_rows]
    if space == "standardised":
        high, low = vectors.high[:, layer], vectors.low[:, layer]
        high, low = standardised(high, high[basis]), standardised(low, low[basis[vectors.low_rows]])
    else:
        high, low = vectors.placed(layer, space), vectors.placed(layer, space, vectors.low)
    places = np.cumsum(among) - 1
    return ranks_of(cosines(low[asked], high[among]), places[vectors.low_rows[asked]])


def retrieval_by_layer(vectors: Vectors, reported: int) -> pd.DataFrame:
    """The two sets of species never meet, and the reported ones add nothing to the statistics."""
    tuning = vectors.numbers > reported
    sets = {"tuning": tuning, "reported": ~tuning}
    for name, among in sets.items():
        if among[vectors.low_rows].sum() < 2:
            raise WhosthatError(
                f"vlm.retrieval.reported is {reported}, which leaves fewer than two {name} "
                f"species: the images go from {vectors.numbers[0]} to {vectors.numbers[-1]}."
            )
    rows = []
    for layer in vectors.layers:
        for space in SPACES:
            ranks = {name: _ranks(vectors, layer, space, sets[name], tuning) for name in sets}
            scores = {name: (ranks[name] == 1).mean() for name in sets}
            rows.append(
                {"layer": layer, "space": space, **scores, "queries": len(ranks["reported"])}
            )
    return pd.DataFrame(rows)


def chosen(table: pd.DataFrame, layer: int | None = None) -> dict[str, Any]:
    """The standardised figure at a given layer, or else at the best on the tuning species."""
    rows = table[table["space"] == "standardised"].set_index("layer")
    if layer is None:
        layer = int(rows["tuning"].idxmax())
    elif layer not in rows.index:
        raise WhosthatError(f"vlm.retrieval.layer: the model has layers 0 to {rows.index.max()}.")
    top1, queries = float(rows.at[layer, "reported"]), int(rows.at[layer, "queries"])
    spaces = table[table["layer"] == layer].set_index("space")["reported"].to_dict()
    figures = {"layer": layer, "top1": top1, "interval": wilson(top1, queries), "queries": queries}
    return figures | {"tuning_top1": float(rows.at[layer, "tuning"]), "by_space": spaces}


def choose_layer(workspace: Workspace, params: Study) -> None:
    """Choose the layer by retrieval across art styles, on species that are not reported."""
    settings, baselines = params.retrieval, workspace.vlm("baselines")
    encoders = {"vlm": Vectors.read(workspace.vlm("vectors/species"))}
    encoders |= {name: Vectors.read(baselines, f"{name}.") for name in ("dinov2", "pixels")}
    tables = {
        name: retrieval_by_layer(found, settings.reported) for name, found in encoders.items()
    }
    figures = {
        n: chosen(table, settings.layer if n == "vlm" else None) for n, table in tables.items()
    }
    curves = pd.concat(tables, names=["encoder"]).reset_index("encoder")
    write_bundle(workspace.vlm("retrieval"), {"curves": curves}, encoders=figures)
    print("Retrieval at layer {layer}: {top1:.1%} of {queries} species.".format(**figures["vlm"]))
