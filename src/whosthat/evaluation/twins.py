"""Species that share an outline, or nearly: no model that sees only the image can part them."""

import numpy as np
import pandas as pd

from whosthat.data.shards import Shards
from whosthat.imaging.overlap import iou, pack

COLUMNS = ["label", "twin", "iou", "identical", "outline", "twin_outline"]


def twin_species(silhouettes: Shards, threshold: float) -> pd.DataFrame:
    pieces = np.array_split(np.arange(len(silhouettes)), len(silhouettes) // 1024 + 1)
    packed = np.concatenate([pack(silhouettes.pixels(rows)) for rows in pieces])
    areas = np.bitwise_count(packed[:, 0]).sum(axis=1)
    order = np.argsort(areas, kind="stable")
    packed, areas = packed[order], areas[order]
    labels, ids = (silhouettes.manifest[column].to_numpy()[order] for column in ("label", "id"))

    # IoU cannot exceed the ratio of two areas, so only outlines of a like area are compared.
    found = []
    for first, end in enumerate(np.searchsorted(areas, areas / threshold + 0.5)):
        overlaps = iou(packed[first], packed[first:end]).max(axis=1)
        for step in np.flatnonzero(overlaps >= threshold):
            if labels[first] != labels[first + step]:
                a, b = sorted([first, first + step], key=lambda row: labels[row])
                overlap = overlaps[step]
                found.append((labels[a], labels[b], overlap, overlap == 1, ids[a], ids[b]))
    pairs = pd.DataFrame(found, columns=COLUMNS).sort_values("iou", ascending=False, kind="stable")
    return pairs.drop_duplicates(["label", "twin"])
