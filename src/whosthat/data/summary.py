"""The split in figures."""

from typing import Any

import pandas as pd

from whosthat.data.dataset import UNUSED
from whosthat.data.silhouette_set import named_sets


def _size(images: pd.DataFrame) -> dict[str, int]:
    return {"images": len(images), "species": images["label"].nunique()}


def summarise_split(images: pd.DataFrame) -> dict[str, Any]:
    images = images[images["split"] != UNUSED]
    outlines, training = images[images["tier"] == "clean"], images[images["split"] == "train"]
    largest = outlines[outlines["group"] == outlines["group"].mode()[0]]
    tested = outlines.loc[outlines["side"] == "test", "nearest_iou"]
    withheld_species = outlines.loc[outlines["side"] != "train", "label"].nunique()
    return {
        "outlines": len(outlines),
        "species": outlines["label"].nunique(),
        "species_that_only_train": outlines["label"].nunique() - withheld_species,
        "groups": outlines["group"].nunique(),
        "largest_group": {"outlines": len(largest), "species": sorted(set(largest["label"]))},
        "median_nearest_iou": round(tested.median(), 4) if len(tested) else None,
        "train": {tier: _size(rows) for tier, rows in training.groupby("tier", sort=False)},
        **{
            split: {name: _size(images.iloc[r]) for name, r in named_sets(images, split).items()}
            for split in ("validation", "test")
        },
    }
