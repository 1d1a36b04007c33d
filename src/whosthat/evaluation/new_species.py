"""The test of species that training never saw."""

import numpy as np
import pandas as pd

from whosthat.data.lots import lot
from whosthat.data.silhouette_set import SilhouetteSet


def references_and_queries(
    dataset: SilhouetteSet, files: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """One outline of each new species' usual form, by lot, and all those of its other groups."""
    outlines = dataset.images[dataset.is_clean]
    forms = dataset.silhouettes.manifest["parent"].map(files.set_index("id")["form"])
    new = outlines.assign(is_unusual=forms != "default")[~outlines["label"].isin(dataset.labels)]
    new["lot"] = [lot(0, "reference", name) for name in new["id"]]
    references = new.sort_values(["label", "is_unusual", "lot"]).drop_duplicates("label")
    shown = new["label"].map(references.set_index("label")["group"])
    return references.index.to_numpy(), new.index[new["group"] != shown].to_numpy()
