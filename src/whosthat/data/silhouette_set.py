"""Silhouettes and their noisy copies, with their split."""

import numpy as np
import pandas as pd

from whosthat.data.dataset import Dataset
from whosthat.data.shards import Shards
from whosthat.workspace.layout import Workspace

FAMILIAR_SPLITS = {0: "test", 1: "validation"}  # by noise instance


def named_sets(images: pd.DataFrame, split: str) -> dict[str, np.ndarray]:
    """Rows of each non-empty test, or of the validation set of the same name."""
    chosen, familiar = images["split"] == split, images["side"] == "train"
    tiers = [tier for tier in images["tier"].unique() if tier != "clean"]
    masks = {f"familiar-{tier}": familiar & (images["tier"] == tier) for tier in tiers}
    for tier in [*tiers, "clean"]:
        masks[f"withheld-{tier}"] = ~familiar & (images["tier"] == tier)
    masks["withheld-far"] = images["far"]
    sets = {name: np.flatnonzero(chosen & mask) for name, mask in masks.items()}
    return {name: rows for name, rows in sets.items() if len(rows)}


class SilhouetteSet(Dataset):
    batch, distinct_by = 64, "outline_hash"

    def __init__(self, workspace: Workspace, verify_shards: bool = True) -> None:
        self.silhouettes = Shards(workspace.data("silhouettes"), verify_shards)
        self.noise = Shards(workspace.data("noise"), verify_shards)
        super().__init__(workspace.split, [self.silhouettes, self.noise])
        self.side = self.silhouettes.side

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        images, clean = np.empty((len(rows), self.side, self.side), np.uint8), self.is_clean[rows]
        images[clean] = self.silhouettes.pixels(rows[clean])
        images[~clean] = self.noise.pixels(rows[~clean] - len(self.silhouettes))
        return images

    def named_sets(self, split: str) -> dict[str, np.ndarray]:
        return named_sets(self.images, split)

    def refit_mask(self) -> np.ndarray:
        """Every outline, each with as many noisy copies as a training outline brings."""
        spare = ~self.noise.manifest["instance"].isin(FAMILIAR_SPLITS)
        return np.concatenate([np.ones(len(self.silhouettes), bool), spare])
