"""Training batches and their augmentation.

Each epoch has its own seed, so a resumed run sees what a whole one would.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from whosthat.config.data import Tier
from whosthat.config.training import Augmentation, Recipe
from whosthat.data.dataset import Dataset
from whosthat.data.ood import TRAINING_SEED, outlines
from whosthat.imaging.noise import add_noise
from whosthat.imaging.preprocess import to_input

WARP_KNOTS = 5
OUTLIER, OUTLIERS = -1, 2000  # their target, and how many there are before augmentation


def _sampling_grid(
    count: int, size: int, limits: Augmentation, rng: np.random.Generator
) -> torch.Tensor:
    """Where each output pixel comes from, in coordinates from -1 to 1."""

    def spread(limit: float, *shape: int) -> np.ndarray:
        return rng.uniform(-limit, limit, (count, *shape))

    scale, aspect = 1 + spread(limits.scale), 1 + spread(limits.aspect)
    angle, shear = spread(limits.rotation), spread(limits.shear)
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = np.array([[cos * aspect, shear - sin], [sin, cos / aspect]]) * scale  # (2, 2, count)

    # Bicubic interpolation between a few knots is two small matrix products.
    knots, pixels = (
        np.linspace(-1, 1, WARP_KNOTS),
        (np.arange(size) + 0.5) / size * 2 - 1,
    )
    basis = functional.interpolate(
        torch.eye(WARP_KNOTS)[None, None],
        (size, WARP_KNOTS),
        mode="bicubic",
        align_corners=True,
    )[0, 0]
    offsets = spread(2 * limits.warp, 2, len(knots), len(knots)) + spread(2 * limits.shift, 2, 1, 1)
    grid = basis @ torch.from_numpy(offsets).float() @ basis.T  # (count, 2, size, size)
    steps = torch.from_numpy(matrix.transpose(2, 0, 1)[..., None] * pixels).float()
    grid += steps[:, :, 0, None, :]
    grid += steps[:, :, 1, :, None]
    return grid.permute(0, 2, 3, 1)


def _move(pixels: np.ndarray, limits: Augmentation, rng: np.random.Generator) -> np.ndarray:
    images = torch.from_numpy(pixels).view(*pixels.shape[:3], -1).permute(0, 3, 1, 2).float()
    grid = _sampling_grid(len(pixels), pixels.shape[1], limits, rng)
    moved = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return moved.round_().to(torch.uint8).permute(0, 2, 3, 1).numpy().reshape(pixels.shape)


def augment(
    pixels: np.ndarray,
    is_clean: np.ndarray,
    limits: Augmentation,
    tiers: dict[str, Tier],
    rng: np.random.Generator,
) -> np.ndarray:
    """Stored pixels, which it overwrites, to a model's input."""
    count = len(pixels)
    if limits.mirror:
        mirrored = rng.random(count) < 0.5
        pixels[mirrored] = pixels[mirrored, :, ::-1]
    moving = rng.random(count) >= limits.unmoved
    if moving.any():
        pixels[moving] = _move(pixels[moving], limits, rng)

    names = list(limits.noise)
    choices = np.searchsorted(np.cumsum(list(limits.noise.values())), rng.random(count), "right")
    for place in np.flatnonzero(is_clean & (choices < len(names))):
        pixels[place] = add_noise(pixels[place], tiers[names[choices[place]]], rng)

    inputs = to_input(pixels)
    if limits.grain:
        inputs += 2 * limits.grain * rng.standard_normal(inputs.shape, np.float32)
    return inputs


class Batches:
    def __init__(
        self, dataset: Dataset, rows: np.ndarray, recipe: Recipe, tiers: dict[str, Tier]
    ) -> None:
        self.dataset, self.rows, self.recipe, self.tiers = dataset, rows, recipe, tiers
        self.steps = recipe.steps_per_epoch or math.ceil(len(rows) / recipe.batch_size)
        self._shares = self._balanced_shares() if recipe.balanced else np.ones(len(rows))

    @cached_property
    def _outliers(self) -> np.ndarray:
        return outlines(OUTLIERS, self.dataset.image_size, TRAINING_SEED)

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
            targets, limits = self.dataset.targets[rows], self.recipe.augment
            if limits == Augmentation():
                yield self.dataset.inputs(rows), targets
                continue
            pixels, is_clean = self.dataset.pixels(rows), self.dataset.is_original[rows]
            if count := round(limits.outliers * len(rows)):
                pixels[:count], targets[:count] = rng.choice(self._outliers, count), OUTLIER
            yield augment(pixels, is_clean, limits, self.tiers, rng), targets
