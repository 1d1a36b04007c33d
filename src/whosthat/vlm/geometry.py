"""How the species lie: their neighbours, and their principal components."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from whosthat.vlm.space import SPACES, Vectors


def neighbours(vectors: Vectors, layer: int) -> pd.DataFrame:
    """Each species' two nearest and two farthest, in every space."""
    names, tables = np.array(vectors.names), []
    for space in SPACES:
        similarities = vectors.similarities(layer, space)
        np.fill_diagonal(similarities, np.inf)
        order, table = np.argsort(-similarities, axis=1), {"label": names, "space": space}
        for key, place in {"nearest": 1, "second": 2, "second_last": -2, "farthest": -1}.items():
            table[key] = names[order[:, place]]
            table[f"{key}_cosine"] = similarities[np.arange(len(names)), order[:, place]]
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def principal_plane(vectors: Vectors, layer: int) -> PCA:
    return PCA(2, svd_solver="arpack", random_state=0).fit(vectors.placed(layer, "standardised"))
