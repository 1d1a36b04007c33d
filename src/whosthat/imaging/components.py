"""The connected components of a mask: the figure, its loose parts, and captions."""

from typing import Literal

import cc3d
import numpy as np
from PIL import Image

from whosthat.imaging.preprocess import rim

MOST_PARTS = 400  # the largest; the rest is dust
PANEL = 0.7  # a part that runs along this share of its box is a background, a panel or a bar
# How far, as a share of the figure's size, a loose part may lie from the rest.
REACH, REACH_IN_A_SCENE = 0.2, 0.3
DUST = 0.005  # share of the figure's area


def labelled(mask: np.ndarray, neighbours: Literal[4, 8] = 8) -> np.ndarray:
    # Its short cut for Boolean arrays labels some masks wrongly.
    return cc3d.connected_components(mask.view(np.uint8), connectivity=neighbours)


def grown(mask: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        before, mask = mask, mask.copy()
        mask[1:] |= before[:-1]
        mask[:-1] |= before[1:]
        mask[:, 1:] |= before[:, :-1]
        mask[:, :-1] |= before[:, 1:]
    return mask


def eroded(mask: np.ndarray, steps: int) -> np.ndarray:
    return ~grown(~mask, steps)


def filled(mask: np.ndarray) -> np.ndarray:
    """With its holes."""
    gaps = labelled(np.pad(~mask, 1, constant_values=True), 4)
    return gaps[1:-1, 1:-1] != gaps[0, 0]


class Components:
    def __init__(self, mask: np.ndarray) -> None:
        self._labels = labelled(mask)
        facts = cc3d.statistics(self._labels, no_slice_conversion=True)
        areas = facts["voxel_counts"].astype(int)
        self._ids = 1 + np.argsort(-areas[1:], kind="stable")[:MOST_PARTS]
        self._areas = areas[self._ids]
        self._top, bottom, self._left, right = facts["bounding_boxes"][self._ids, :4].astype(int).T
        self._bottom, self._right = bottom + 1, right + 1

    def _is_panel(self, part: int) -> bool:
        box = self._labels[
            self._top[part] : self._bottom[part], self._left[part] : self._right[part]
        ]
        return max(box.shape) > 16 and bool((rim(box) == self._ids[part]).mean() > PANEL)

    def _text(self) -> np.ndarray:
        """Letters stand in a row with others of their height. Small ones melt into flat words."""
        top, bottom, left, right = self._top, self._bottom, self._left, self._right
        height, width = bottom - top, right - left
        gaps = np.maximum(left - right[:, None], left[:, None] - right)
        alike = (height < 1.8 * height[:, None]) & (height[:, None] < 1.8 * height)
        offsets = np.minimum(abs(bottom - bottom[:, None]), abs(top - top[:, None]))
        row = alike & (offsets <= 0.12 * height[:, None]) & (gaps < 2.5 * height[:, None])
        letters = (height >= 4) & ((row * np.maximum(1, width // height)).sum(axis=1) >= 4)
        level = (top < bottom[:, None] + height[:, None] / 2) & (
            bottom > top[:, None] - height[:, None] / 2
        )
        beside = level & (gaps < 1.5 * height[:, None]) & (height < 1.8 * height[:, None])
        return beside[letters].any(axis=0)  # the letters, with their dots and punctuation

    def figure(self) -> np.ndarray | None:
        """The largest part that is neither text nor a panel, with the loose parts near it."""
        text = self._text()
        candidates = (p for p in np.flatnonzero(~text).tolist() if not self._is_panel(p))
        if (main := next(candidates, None)) is None:
            return None
        members, size = np.arange(len(self._ids)) == main, 0
        while members.sum() > size:
            size, top, left = members.sum(), self._top[members].min(), self._left[members].min()
            bottom, right = self._bottom[members].max(), self._right[members].max()
            gaps = np.max(
                [self._top - bottom, top - self._bottom, self._left - right, left - self._right], 0
            )
            inside = (self._top >= top) & (self._bottom <= bottom)
            inside &= (self._left >= left) & (self._right <= right)
            near = (gaps < REACH * max(bottom - top, right - left)) & ~text
            for part in np.flatnonzero((inside | near) & ~members).tolist():
                members[part] = inside[part] or not self._is_panel(part)
        kept = np.zeros(int(self._labels.max()) + 1, bool)
        kept[self._ids[members]] = True
        return kept[self._labels]

    def beside(self, figure: np.ndarray) -> np.ndarray:
        """The loose parts of a figure in a scene: close by, smaller than it, and more than dust."""
        left, top, right, bottom = Image.fromarray(figure).getbbox() or [0] * 4
        beyond = [top - self._top, self._bottom - bottom, left - self._left, self._right - right]
        shares = self._areas / np.count_nonzero(figure)
        loose = np.max(beyond, axis=0) < REACH_IN_A_SCENE * max(bottom - top, right - left)
        loose &= (shares > DUST) & (shares < 0.5) & ~np.isin(self._ids, self._labels[figure])
        return np.isin(self._labels, self._ids[loose & ~self._text()], kind="table")
