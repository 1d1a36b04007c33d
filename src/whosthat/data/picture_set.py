"""Colour pictures with their split, at the size that one run asks for."""

import io

import numpy as np
from PIL import Image

from whosthat.data.dataset import Dataset
from whosthat.data.shards import Shards
from whosthat.imaging.preprocess import square_pixels
from whosthat.records.names import COPIED, COPIED_LEAKED, UNSEEN
from whosthat.workspace.layout import Workspace

MOST_BYTES_KEPT = 2**28  # a larger set is decoded again on each pass


class PictureSet(Dataset):
    batch, distinct_by = 16, "group"

    def __init__(
        self, workspace: Workspace, side: int = 96, trim: bool = False, verify_shards: bool = True
    ) -> None:
        self.pictures = Shards(workspace.data("pictures"), verify_shards)
        super().__init__(workspace.split, [self.pictures])
        self.side, self._trim = side, trim
        self.colour = {"longest_side": int(self.pictures.manifest["bound"].iloc[0]), "trim": trim}
        self._stored_rows = self.images["picture"].to_numpy()
        self._keeps = len(self.pictures) * side * side * 3 <= MOST_BYTES_KEPT
        self._kept: dict[int, np.ndarray] = {}

    def picture(self, row: int) -> Image.Image:
        return Image.open(io.BytesIO(self.pictures.item(self._stored_rows[row]).tobytes()))

    def _square(self, row: int) -> np.ndarray:
        if (pixels := self._kept.get(self._stored_rows[row])) is None:
            pixels = square_pixels(self.picture(row), self.side, self._trim)
            if self._keeps:
                self._kept[self._stored_rows[row]] = pixels
        return pixels

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self._square(row) for row in rows])

    def named_sets(self, split: str) -> dict[str, np.ndarray]:
        """As in the study, the copies are both a test and what stops its training."""
        masks = {
            UNSEEN: self.is_clean & (self.images["split"] == split),
            COPIED if split == "test" else COPIED_LEAKED: self.images["tier"] == COPIED,
        }
        return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}

    def refit_mask(self) -> np.ndarray:
        return np.ones(len(self.images), bool)
