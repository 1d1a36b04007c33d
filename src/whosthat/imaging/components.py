"""The connected components of a mask: the figure, its loose parts, and captions."""

import cc3d
import numpy as np

from whosthat.imaging.preprocess import rim

MOST_PARTS = 400  # the largest; the rest is dust
PANEL = 0.7  # a part that runs along this share of its box is a background, a panel or a bar
# How far, as a share of the figure's size, a loose part may lie from the rest.
REACH, REACH_IN_A_SCENE = 0.2, 0.08


class Components:
    def __init__(self, mask: np.ndarray) -> None:
        # Its short cut for Boolean arrays labels some masks wrongly.
        self._labels = cc3d.connected_components(mask.astype(np.uint8), connectivity=8)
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

    def figure(self, pure: np.ndarray | None = None) -> np.ndarray | None:
        """The largest part that is neither text nor a panel, with the loose parts near it.

        In a scene, `pure` marks the pixels of the figure's very colour. Each part needs some.
        """
        text, reach = self._text(), REACH if pure is None else REACH_IN_A_SCENE
        if pure is not None:
            counts = np.bincount(self._labels[pure], minlength=int(self._labels.max()) + 1)
            text |= counts[self._ids] < 0.25 * self._areas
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
            near = (gaps < reach * max(bottom - top, right - left)) & ~text
            for part in np.flatnonzero((inside | near) & ~members).tolist():
                members[part] = inside[part] or not self._is_panel(part)
        kept = np.zeros(int(self._labels.max()) + 1, bool)
        kept[self._ids[members]] = True
        return kept[self._labels]
