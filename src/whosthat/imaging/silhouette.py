"""A silhouette is a black shape on white, cropped, scaled and centred in a square."""

import hashlib

import numpy as np
from PIL import Image

from whosthat.imaging.decode import UnreadableImage

FILL = 0.875  # share of the square that the shape's longer side takes
OVERSAMPLING = 4
OPAQUE = [0] * 128 + [255] * 128


def silhouette_of(frame: Image.Image, size: int) -> np.ndarray:
    alpha = frame.getchannel("A")
    opaque = alpha.point(OPAQUE)
    box = opaque.getbbox()
    if box is None:
        raise UnreadableImage("it is transparent everywhere")
    if opaque.getextrema() == (255, 255):
        raise UnreadableImage("it has no transparency to take an outline from")

    # Cutting the edge at a higher resolution makes small sprites as sharp as drawings,
    # so that softness does not give the art style away.
    shape, side = alpha.crop(box), size * OVERSAMPLING
    scale = side * FILL / max(shape.size)
    width, height = (max(1, round(length * scale)) for length in shape.size)
    shape = shape.resize((width, height), Image.Resampling.BILINEAR).point(OPAQUE)
    canvas = Image.new("L", (side, side))
    canvas.paste(shape, ((side - width) // 2, (side - height) // 2))
    pixels = 255 - np.asarray(canvas.reduce(OVERSAMPLING))  # (size, size)
    if not outline_mask(pixels).any():
        raise UnreadableImage(f"its shape is too thin to show at {size} pixels")
    return pixels


def outline_mask(pixels: np.ndarray) -> np.ndarray:
    return pixels < 128


def outline_hash(pixels: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(outline_mask(pixels)).tobytes()).hexdigest()[:32]
