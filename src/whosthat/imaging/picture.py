"""A picture is an opaque RGB image of bounded size. All colour work starts from one."""

import hashlib

import numpy as np
from PIL import Image

from whosthat.imaging.decode import UnreadableImage, read_still

PICTURE_SIDE = 256
NEARLY_WHITE = 232


def picture_of(content: bytes, side: int = PICTURE_SIDE) -> Image.Image:
    frame = read_still(content, side)
    if frame.getbbox() is None:
        raise UnreadableImage("it is transparent everywhere")
    picture = _laid_on("white", frame)
    if np.asarray(picture).min() >= NEARLY_WHITE:  # a white drawing would vanish
        picture = _laid_on("black", frame)
    return bounded(picture, side)


def _laid_on(colour: str, frame: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", frame.size, colour), frame).convert("RGB")


def bounded(picture: Image.Image, side: int) -> Image.Image:
    return picture if max(picture.size) <= side else scaled(picture, side)


def scaled(picture: Image.Image, side: int) -> Image.Image:
    """To a longer side of `side`."""
    width, height = (max(1, round(length * side / max(picture.size))) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def pixel_hash(picture: Image.Image) -> str:
    return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest()[:32]
