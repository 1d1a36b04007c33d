"""Random changes to a whole batch at once."""

import numpy as np
import torch
from torch.nn import functional

from whosthat.config.data import Tier
from whosthat.config.training import Augmentation
from whosthat.imaging.noise import add_noise
from whosthat.imaging.preprocess import to_input

WARP_KNOTS = 5


def _sampling_grid(
    count: int, side: int, limits: Augmentation, rng: np.random.Generator
) -> torch.Tensor:
    """Where each output pixel comes from, in coordinates from -1 to 1."""

    def spread(limit: float, *shape: int) -> np.ndarray:
        return rng.uniform(-limit, limit, (count, *shape))

    scale, aspect = 1 + spread(limits.scale), 1 + spread(limits.aspect)
    angle, shear = spread(limits.rotation), spread(limits.shear)
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = np.array([[cos * aspect, shear - sin], [sin, cos / aspect]]) * scale  # (2, 2, count)

    # Bicubic interpolation between a few knots is two small matrix products.
    knots, pixels = np.linspace(-1, 1, WARP_KNOTS), (np.arange(side) + 0.5) / side * 2 - 1
    basis = functional.interpolate(
        torch.eye(WARP_KNOTS)[None, None], (side, WARP_KNOTS), mode="bicubic", align_corners=True
    )[0, 0]
    offsets = spread(2 * limits.warp, 2, len(knots), len(knots)) + spread(2 * limits.shift, 2, 1, 1)
    grid = basis @ torch.from_numpy(offsets).float() @ basis.T  # (count, 2, side, side)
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
