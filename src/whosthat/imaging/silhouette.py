"""A silhouette is a black shape on white, cropped, scaled and centred in a square.

Outlines are compared as packed bits, so their IoU is exact and the same on every machine.
"""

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
    shape, image_size = alpha.crop(box), size * OVERSAMPLING
    scale = image_size * FILL / max(shape.size)
    width, height = (max(1, round(length * scale)) for length in shape.size)
    shape = shape.resize((width, height), Image.Resampling.BILINEAR).point(OPAQUE)
    canvas = Image.new("L", (image_size, image_size))
    canvas.paste(shape, ((image_size - width) // 2, (image_size - height) // 2))
    pixels = 255 - np.asarray(canvas.reduce(OVERSAMPLING))  # (size, size)
    if not outline_mask(pixels).any():
        raise UnreadableImage(f"its shape is too thin to show at {size} pixels")
    return pixels


def outline_mask(pixels: np.ndarray) -> np.ndarray:
    return pixels < 128


def outline_hash(pixels: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(outline_mask(pixels)).tobytes()).hexdigest()[:32]


def pack(pixels: np.ndarray) -> np.ndarray:
    """(n, size, size) grey to (n, 2, words): each outline and its mirror image as bits."""
    masks = outline_mask(pixels)
    both = np.stack([masks, masks[:, :, ::-1]], axis=1).reshape(len(masks), 2, -1)
    bits = np.packbits(both, axis=2)
    return np.pad(bits, [(0, 0), (0, 0), (0, -bits.shape[2] % 8)]).view(np.uint64)


def iou(outline: np.ndarray, others: np.ndarray) -> np.ndarray:
    """IoU of one packed outline with each other one (column 0) and its mirror image (column 1)."""
    shared = np.bitwise_count(others & outline[0]).sum(axis=2)
    return shared / np.bitwise_count(others | outline[0]).sum(axis=2)
