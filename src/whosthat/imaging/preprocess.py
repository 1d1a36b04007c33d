"""The one step from stored pixels to a model's input, for training and for ONNX alike."""

import numpy as np
from PIL import Image

MIDDLE = 127.5
MARGIN, FLAT = 0.04, 24  # share of the subject left around it; grey levels that count as flat


def _trimmed(picture: Image.Image) -> Image.Image:
    """If the subject stands on one flat colour, the square around it."""
    pixels = np.asarray(picture)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour = np.median(border, axis=0).astype(np.int16)
    box = Image.fromarray((np.abs(pixels - colour) > FLAT).any(axis=2)).getbbox()
    if box is None or (np.abs(border - colour) > FLAT).any(axis=1).mean() > 0.25:
        return picture
    subject = picture.crop(box)
    side = round(max(subject.size) * (1 + 2 * MARGIN))
    square = Image.new("RGB", (side, side), tuple(colour.tolist()))
    square.paste(subject, ((side - subject.width) // 2, (side - subject.height) // 2))
    return square


def square_pixels(picture: Image.Image, side: int, trim: bool) -> np.ndarray:
    """What a colour model is shown, as (side, side, 3) bytes."""
    picture = _trimmed(picture) if trim else picture
    return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))


def to_input(pixels: np.ndarray) -> np.ndarray:
    """Grey or RGB bytes to (n, channels, side, side) floats from -1 (black) to 1 (white)."""
    planes = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    return planes.astype(np.float32) / np.float32(MIDDLE) - np.float32(1)
