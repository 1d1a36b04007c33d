"""The one noise function, for stored images and for fresh noise in training.

It keeps to Pillow's integer filters and to + - * /. NumPy's `exp` and `sin` differ in the last
bit between processors, and shards must not.
"""

import numpy as np
from PIL import Image, ImageFilter

from whosthat.config.data import Tier

SMALLEST_SIZE = 4


def _occlude(grey: np.ndarray, tier: Tier, rng: np.random.Generator) -> np.ndarray:
    """Lay soft ellipses of random shades over the image."""
    count, size = tier.occlusions, len(grey)
    centres = rng.uniform(0.1, 0.9, (count, 2, 1))
    radii = np.maximum(rng.uniform(*tier.occlusion_radius, (count, 2, 1)), 1e-3)
    offsets = ((np.arange(size) + 0.5) / size - centres) / radii  # (count, 2, size)
    squares = offsets * offsets
    covers = np.clip(2 - 2 * (squares[:, 0, :, None] + squares[:, 1, None, :]), 0, 1)
    covers *= rng.uniform(*tier.occlusion_opacity, (count, 1, 1))
    for cover, shade in zip(covers, rng.random(count), strict=True):
        grey += cover * (shade - grey)
    return grey


def add_noise(pixels: np.ndarray, tier: Tier, rng: np.random.Generator) -> np.ndarray:
    """Downsample, blur, occlude, fade and add grain, then scale back up."""
    size = len(pixels)
    small = max(SMALLEST_SIZE, round(size * rng.uniform(*tier.resolution)))
    image = Image.fromarray(pixels).resize((small, small), Image.Resampling.BOX)
    image = image.filter(ImageFilter.GaussianBlur(small * rng.uniform(*tier.blur)))
    grey = _occlude(np.asarray(image) / 255, tier, rng)
    contrast = rng.uniform(*tier.contrast)
    grey = grey * contrast + (1 - contrast) * rng.uniform(0.3, 0.7)
    grey += rng.uniform(*tier.grain) * rng.standard_normal(grey.shape)
    image = Image.fromarray((grey.clip(0, 1) * 255 + 0.5).astype(np.uint8))
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
