"""Training batches. Each epoch has its own seed, so a resumed run sees what a whole one would."""

import math
from collections.abc import Iterator

import numpy as np

from whosthat.config.data import Tier
from whosthat.config.training import Augmentation, Recipe
from whosthat.data.dataset import Dataset
from whosthat.training.augment import augment


class Batches:
    def __init__(
        self, dataset: Dataset, rows: np.ndarray, recipe: Recipe, tiers: dict[str, Tier]
    ) -> None:
        self.dataset, self.rows, self.recipe, self.tiers = dataset, rows, recipe, tiers
        self.steps = recipe.steps_per_epoch or math.ceil(len(rows) / recipe.batch_size)
        self._shares = self._balanced_shares() if recipe.balanced else np.ones(len(rows))

    def _balanced_shares(self) -> np.ndarray:
        """Species count alike, as they do in the macro score, and so do a species' groups."""
        images = self.dataset.images.iloc[self.rows]
        groups = images.groupby("label")["group"].transform("nunique")
        return (1 / groups / images.groupby(["label", "group"])["id"].transform("size")).to_numpy()

    def _order(self, epoch: int) -> np.ndarray:
        """Systematic sampling: each image comes up as near to its share as whole numbers allow."""
        rng = np.random.default_rng([self.recipe.seed, epoch])
        count, shuffled = self.steps * self.recipe.batch_size, rng.permutation(len(self.rows))
        edges = np.cumsum(self._shares[shuffled])
        picks = np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1])
        return rng.permutation(self.rows[shuffled[picks]]).reshape(self.steps, -1)

    def epoch(self, epoch: int, rank: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Inputs and targets: this process's part of each batch."""
        rng = np.random.default_rng([self.recipe.seed, epoch, rank + 1])
        for rows in self._order(epoch)[:, rank :: self.recipe.processes]:
            if self.recipe.augment == Augmentation():
                inputs = self.dataset.inputs(rows)
            else:
                pixels, is_clean = self.dataset.pixels(rows), self.dataset.is_clean[rows]
                inputs = augment(pixels, is_clean, self.recipe.augment, self.tiers, rng)
            yield inputs, self.dataset.targets[rows]
