"""Groups of outlines that are too alike to stand on different sides of a split."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from whosthat.config.data import SplitSettings
from whosthat.imaging.overlap import iou, pack

PixelReader = Callable[[np.ndarray], np.ndarray]


def group_outlines(
    outlines: pd.DataFrame, pixels: PixelReader, settings: SplitSettings
) -> pd.Series:
    """Each outline's group, named after the smallest id in it."""
    groups = DisjointSet(range(len(outlines)))
    _join_equal(groups, outlines["outline_hash"])
    if settings.grouping == "near":
        _join_equal(groups, outlines["parent"])
        mirror_blind = [0] * len(outlines)
        names: dict[bytes, int] = {}
        for rows in outlines.groupby("label").indices.values():
            packed = pack(pixels(rows))
            _join_overlapping(groups, rows.tolist(), packed, settings.group_iou)
            for row, (bits, mirrored) in zip(rows, packed, strict=True):
                mirror_blind[row] = names.setdefault(min(bits.tobytes(), mirrored.tobytes()), row)
        _join_equal(groups, mirror_blind)
    roots = np.array([groups[row] for row in range(len(outlines))])
    return outlines["id"].groupby(roots).transform("min")


def _join_equal(groups: DisjointSet, keys: Iterable[Hashable]) -> None:
    first: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        groups.merge(row, first.setdefault(key, row))


def _join_overlapping(
    groups: DisjointSet, rows: list[int], packed: np.ndarray, threshold: float
) -> None:
    """One outline at a time against the earlier ones outside its group: no matrix of all pairs."""
    roots = np.array([groups[row] for row in rows])
    for place, row in enumerate(rows):
        strangers = np.flatnonzero(roots[:place] != roots[place])
        close = strangers[iou(packed[place], packed[strangers]).max(axis=1) >= threshold]
        for root in set(roots[close].tolist()):
            groups.merge(row, root)
            roots[roots == root] = roots[place]
