"""Copies of real photos, made in the ways that the audit must see through."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage
from sklearn.datasets import load_sample_images

from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.preprocess import picture_of

SCENES = [Image.fromarray(pixels) for pixels in load_sample_images().images]


def resized(picture, rng):
    """To between a third and one and a half; one in four is squashed to a square."""
    scale = rng.uniform(0.33, 1.5)
    size = [round(length * scale) for length in picture.size]
    return picture.resize([max(size)] * 2 if rng.random() < 0.25 else size, int(rng.integers(1, 4)))


def recompressed(picture, rng):
    file = io.BytesIO()
    picture.save(file, str(rng.choice(["JPEG", "WEBP"])), quality=int(rng.integers(15, 70)))
    return Image.open(file).convert("RGB")


def cropped(picture, rng):
    """Takes 5 to 20% off the width and off the height, shared at random between the sides."""
    cuts, before = rng.uniform(0.05, 0.2, 2) * picture.size, rng.random(2)
    return picture.crop((*(cuts * before).round(), *(picture.size - cuts * (1 - before)).round()))


def mirrored(picture, rng):
    return ImageOps.mirror(picture)


def brightened(picture, rng):
    return ImageEnhance.Brightness(picture).enhance(1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.4))


def tinted(picture, rng):
    colour = Image.new("RGB", picture.size, tuple(rng.integers(0, 256, 3).tolist()))
    return Image.blend(picture, colour, rng.uniform(0.1, 0.35))


def _surroundings(picture):
    """Where the flat background is, or None for a picture without one."""
    pixels = np.asarray(picture).astype(int)
    alike = np.abs(pixels - pixels[0, 0]).max(axis=2) < 20
    border = np.concatenate([alike[0], alike[-1], alike[:, 0], alike[:, -1]])
    regions = ndimage.label(np.pad(alike, 1, constant_values=True))[0]
    outside = (regions == regions[0, 0])[1:-1, 1:-1]
    return outside if border.mean() > 0.85 and 0.2 < outside.mean() < 0.9 else None


def _backdrop(size, rng):
    """A colour, a gradient, blotches, or one of two real scenes that many plants share."""
    kind = rng.integers(4)
    if kind == 3:
        return SCENES[rng.integers(len(SCENES))].resize(size)
    cells = (1, 2, 12)[kind]
    return Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size)


def background(picture, rng):
    if (outside := _surroundings(picture)) is None:
        return None
    return Image.composite(_backdrop(picture.size, rng), picture, Image.fromarray(outside))


def combined(picture, rng):
    for change in (cropped, mirrored, brightened, resized, recompressed):
        picture = change(picture, rng)
    return picture


KINDS = [resized, recompressed, cropped, mirrored, brightened, tinted, background, combined]


def plant(files, per_kind, seed):
    """Yield (kind, original file, JPEG or PNG bytes). No file is copied twice."""
    rng = np.random.default_rng(seed)
    waiting = iter(rng.permutation(files))
    for kind in KINDS:
        made = 0
        while made < per_kind:
            source = next(waiting)
            try:
                copy = kind(picture_of(source.read_bytes()), rng)
            except UnreadableImage:
                continue
            if copy is not None:
                file, made = io.BytesIO(), made + 1
                copy.save(file, "JPEG" if made % 2 else "PNG", quality=90)
                yield kind.__name__, source, file.getvalue()
