"""Image files to upright RGBA frames, whatever they are called, or to why they cannot be read.

The web's formats are decoded in place. Others, drawings and huge files go to another process.
"""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageSequence

from whosthat.errors import UnreadableImage
from whosthat.imaging import svg
from whosthat.imaging.deep import TIFF_SIGNATURES
from whosthat.imaging.frames import (
    explaining_faults,
    first_frame,
    in_eight_bits,
    open_image,
    origin_of,
    upright_frame,
)
from whosthat.imaging.isolation import isolated

__all__ = ["UnreadableImage", "open_image", "origin_of"]

Result = TypeVar("Result")
PICTURE_SIZE = 256
WEB_FORMATS = re.compile(rb"\xff\xd8|\x89PNG|GIF8|BM|RIFF....WEBP", re.DOTALL)
HUGE, HUGE_FILE = 30_000_000, 20_000_000  # pixels and bytes; only one such is decoded at a time
SVG_SECONDS, OTHER_SECONDS = 4, 60
CHECKED_PIXELS, CHECKED_FRAMES = 30_000_000, 300  # of an animation, in search of a cut
_one_huge = threading.Lock()


class _Huge(Exception):
    """It must wait for its turn."""


def _check_size(content: bytes) -> None:
    if len(content) > HUGE_FILE:
        raise _Huge
    if not svg.is_markup(content):
        with suppress(UnreadableImage), explaining_faults():  # decoding it will say why
            image = open_image(content)
            shrinks = image.format in ("JPEG", "MPO") and not image.info.get("progressive")
            if image.width * image.height > HUGE and not shrinks:
                raise _Huge


def _unless_huge(function: Callable[..., Result], content: bytes, *arguments: Any) -> Result:
    _check_size(content)
    return function(content, *arguments)


def _safely(function: Callable[..., Result], content: bytes, *arguments: Any) -> Result:
    seconds = SVG_SECONDS if svg.is_markup(content) else OTHER_SECONDS
    with suppress(_Huge):
        if WEB_FORMATS.match(content) or len(content) > HUGE_FILE:
            return _unless_huge(function, content, *arguments)
        return isolated(_unless_huge, function, content, *arguments, seconds=seconds)
    with _one_huge:
        return isolated(function, content, *arguments, seconds=seconds)


def require_image(content: bytes) -> None:
    """From the header alone."""
    with explaining_faults():
        if svg.is_markup(content):
            svg.parsed(content)
        elif not content.startswith(TIFF_SIGNATURES):
            open_image(content)


def image_of(array: np.ndarray) -> Image.Image:
    """From rows of grey, RGB or RGBA: as bytes, or as floats from 0 to 1."""
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if not (array.size and array.ndim > 1 and array.shape[2:] in [(), (3,), (4,)]):
        raise UnreadableImage(
            f"an array must be (height, width), or (height, width, 3 or 4), not {array.shape}"
        )
    if array.ndim == 2 and array.dtype == np.uint16:
        return Image.fromarray(array)
    white = 255 if array.dtype.kind in "iu" else 1
    if array.dtype.kind not in "biuf" or not 0 <= array.min() <= array.max() <= white:
        raise UnreadableImage("an array must hold integers from 0 to 255, or floats from 0 to 1")
    scaled = array if white == 255 else np.round(array * np.float32(255))
    return Image.fromarray(scaled.astype(np.uint8))


def _load_frames(image: Image.Image, most: int | None = None) -> int:
    """Pillow's `verify` passes broken files. A phone's further images are no frames."""
    is_animation = image.format in ("GIF", "PNG", "WEBP")
    frames = ImageSequence.Iterator(image) if is_animation else [image]
    return len([frame.load() for frame in islice(frames, most)])


def _count_frames(content: bytes) -> int:
    with explaining_faults():
        return _load_frames(open_image(content))


def count_frames(content: bytes) -> int:
    return _safely(_count_frames, content)


def _read_frames(content: bytes, indexes: list[int]) -> list[Image.Image]:
    with explaining_faults():
        image, frames = open_image(content), []
        for index in indexes:
            image.seek(index)
            frames.append(upright_frame(in_eight_bits(image)))
        return frames


def read_frames(content: bytes, indexes: list[int]) -> list[Image.Image]:
    return _safely(_read_frames, content, indexes)


def _read_still(content: bytes, size: int, others: tuple[int, ...]) -> dict[int, Image.Image]:
    with explaining_faults():
        image = first_frame(content)
        if image.format in ("JPEG", "MPO"):  # each size needs its own draft
            shrink, others = max(1, max(image.size) // (2 * size)), ()
            image.draft(None, (max(1, image.width // shrink), max(1, image.height // shrink)))
        frames = {each: upright_frame(image, each) for each in {size, *others}}
        if image.format in ("GIF", "PNG") and getattr(image, "is_animated", False):
            _load_frames(image, min(CHECKED_FRAMES, CHECKED_PIXELS // (image.width * image.height)))
        return frames


def read_still(content: bytes, size: int) -> Image.Image:
    """A file's first frame. A large one is shrunk early, but keeps at least twice `size`."""
    return _safely(_read_still, content, size, ())[size]


class Still:
    """The same of a file or a decoded image, at several sizes. The usual one comes with any."""

    def __init__(self, source: bytes | Image.Image) -> None:
        self._source, self._frames = source, dict[int, Image.Image]()

    @property
    def note(self) -> str | None:
        """What was left out of the file."""
        return next((origin_of(frame).note for frame in self._frames.values()), None)

    def at(self, size: int) -> Image.Image:
        if isinstance(self._source, Image.Image):
            with explaining_faults():
                return upright_frame(in_eight_bits(self._source), size)
        if size not in self._frames:
            self._frames |= _safely(_read_still, self._source, size, (PICTURE_SIZE,))
        return self._frames[size]
