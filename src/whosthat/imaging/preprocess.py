"""From a file to a model's input, for training and for ONNX alike.

A picture is an opaque RGB image of bounded size. All colour work starts from one.
"""

import hashlib
from typing import Any

import numpy as np
from PIL import Image

from whosthat.imaging.decode import PICTURE_SIZE, UnreadableImage, origin_of, read_still
from whosthat.imaging.deep import Range, rescaled

NEARLY_WHITE = 232
MIDDLE = 127.5
MARGIN, FLAT = 0.04, 24  # share of the subject left around it; grey levels that count as flat


def picture_of(content: bytes, size: int = PICTURE_SIZE) -> Image.Image:
    return flattened(read_still(content, size), size)


def flattened(frame: Image.Image, size: int) -> Image.Image:
    if frame.getbbox() is None:
        raise UnreadableImage("it is transparent everywhere")
    if frame.getchannel("A").getextrema()[0] == 255:
        return bounded(frame.convert("RGB"), size)
    picture = laid_on("white", frame)
    if np.asarray(picture).min() >= NEARLY_WHITE:  # a white drawing would vanish
        picture = laid_on("black", frame)
    return bounded(picture, size)


def laid_on(colour: str, frame: Image.Image) -> Image.Image:
    picture = Image.alpha_composite(Image.new("RGBA", frame.size, colour), frame).convert("RGB")
    picture.info = frame.info
    return picture


def bounded(picture: Image.Image, size: int) -> Image.Image:
    return picture if max(picture.size) <= size else scaled(picture, size)


def scaled(picture: Image.Image, size: int) -> Image.Image:
    """To a longer side of `size`."""
    width, height = (max(1, round(length * size / max(picture.size))) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def on_scale(
    picture: Image.Image, own: Range | None, scales: dict[str, list[float]]
) -> Image.Image:
    """A deep picture on the scale that a project has fixed for its encoding, if there is one."""
    return (
        rescaled(picture, own, *scales[own.encoding]) if own and own.encoding in scales else picture
    )


def model_pixels(frame: Image.Image, steps: dict[str, Any]) -> np.ndarray:
    """What a released colour model is shown of a frame."""
    picture = flattened(frame, steps["longest_side"])
    picture = on_scale(picture, origin_of(frame).range, steps.get("scales", {}))
    return square_pixels(picture, steps["size"], steps["trim"])


def pixel_hash(picture: Image.Image) -> str:
    return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest()[:32]


def rim(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _trimmed(picture: Image.Image) -> Image.Image:
    """If the subject stands on one flat colour, the square around it."""
    pixels = np.asarray(picture)
    border = rim(pixels)
    colour = np.median(border, axis=0).astype(np.int16)
    box = Image.fromarray((np.abs(pixels - colour) > FLAT).any(axis=2)).getbbox()
    if box is None or (np.abs(border - colour) > FLAT).any(axis=1).mean() > 0.25:
        return picture
    subject = picture.crop(box)
    size = round(max(subject.size) * (1 + 2 * MARGIN))
    square = Image.new("RGB", (size, size), tuple(colour.tolist()))
    square.paste(subject, ((size - subject.width) // 2, (size - subject.height) // 2))
    return square


def square_pixels(picture: Image.Image, size: int, trim: bool) -> np.ndarray:
    """What a colour model is shown, as (size, size, 3) bytes."""
    picture = _trimmed(picture) if trim else picture
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC))


def to_input(pixels: np.ndarray) -> np.ndarray:
    """Grey or RGB bytes to (n, channels, size, size) floats from -1 (black) to 1 (white)."""
    planes = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    return planes.astype(np.float32) / np.float32(MIDDLE) - np.float32(1)
