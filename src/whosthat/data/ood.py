"""Out-of-distribution images, of which a model must not be sure: shapes, and unrelated photos."""

import sys
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from whosthat.imaging.components import labelled
from whosthat.imaging.preprocess import picture_of
from whosthat.imaging.silhouette import silhouette_of

PHOTOS = [
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png"),
    *("coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "moon.png"),
    *("motorcycle_left.png", "page.png", "retina.jpg", "rocket.jpg"),
]
IMAGE_SIZE = 192
TRAINING_SEED, RELEASE_SEED = 1, 0  # thresholds are fitted on other images than those that train


def unrelated_photos() -> list[bytes]:
    return [(files("skimage") / "data" / name).read_bytes() for name in PHOTOS]


def _spokes(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Angles and radii of a regular polygon, a star, a ragged shape, a disc or a smooth blob."""
    kind, corners = rng.integers(5), int(rng.integers(3, 10))
    count = [corners, 2 * corners, 3 * corners, 90, 90][kind]
    angles, phases = np.linspace(0, 2 * np.pi, count, endpoint=False), rng.uniform(0, 7, (4, 1))
    waves = rng.uniform(0, 0.3, (4, 1)) * np.cos(np.arange(2, 6)[:, None] * angles + phases)
    even, points = np.ones(count), np.resize([1, rng.uniform(0.3, 0.8)], count)
    radii = [even, points, rng.uniform(0.3, 1, count), even, 1.2 + waves.sum(axis=0)][kind]
    return angles + rng.uniform(0, 7), radii / radii.max()


def shapes(count: int, seed: int) -> Iterator[Image.Image]:
    """One to three overlapping shapes of one colour, on transparency."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        image, colour = (
            Image.new("RGBA", (IMAGE_SIZE, IMAGE_SIZE)),
            tuple(rng.integers(0, 230, 3).tolist()),
        )
        for _ in range(rng.integers(1, 4)):
            angles, radii = _spokes(rng)
            corners = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii[:, None]
            corners = corners * rng.uniform(0.12, 0.3, 2) + rng.uniform(0.35, 0.65, 2)
            ImageDraw.Draw(image).polygon((IMAGE_SIZE * corners).ravel().tolist(), colour)
        yield image


def photo_pieces(count: int, seed: int) -> Iterator[Image.Image]:
    rng, photos = np.random.default_rng(seed), [picture_of(f) for f in unrelated_photos()]
    for number in range(count):
        photo = photos[number % len(photos)]
        image_size = rng.uniform(0.4, 1) * min(photo.size)
        left, top = rng.random(2) * np.subtract(photo.size, image_size)
        yield photo.resize(
            (IMAGE_SIZE, IMAGE_SIZE), box=(left, top, left + image_size, top + image_size)
        )


def _regions(seed: int) -> Iterator[Image.Image]:
    """Patches of like brightness in photos, such as segmentation finds where there is no figure."""
    rng = np.random.default_rng(seed)
    for photo in photo_pieces(sys.maxsize, seed):
        grey = np.asarray(photo.convert("L").filter(ImageFilter.GaussianBlur(rng.uniform(1, 4))))
        near = np.abs(grey - float(rng.choice(grey.ravel()))) <= rng.uniform(0.2, 1) * grey.std()
        labels = labelled(near)
        region = labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
        if 0.02 < region.mean() < 0.7:
            yield Image.fromarray(np.dstack([region, region]).astype(np.uint8) * 255)


def outlines(count: int, size: int, seed: int) -> np.ndarray:
    """Silhouettes of no species: half are drawn shapes, and half are regions of photos."""
    images = [*shapes(count - count // 2, seed), *islice(_regions(seed), count // 2)]
    return np.stack([silhouette_of(image, size) for image in images])
