"""Image files to RGBA frames."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import resvg_py
from PIL import Image, ImageSequence, UnidentifiedImageError

from whosthat.errors import WhosthatError

SVG_SIDE = 384


class UnreadableImage(WhosthatError):
    """The message is the reason, without the file's name."""


def _open(content: bytes) -> Image.Image:
    if not content:
        raise UnreadableImage("the file is empty")
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        # System fonts would make the pixels depend on the machine.
        content = resvg_py.svg_to_bytes(
            svg_string=content.decode("utf-8-sig"),
            width=SVG_SIDE,
            height=SVG_SIDE,
            skip_system_fonts=True,
        )
    return Image.open(io.BytesIO(content))


@contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    try:
        with _open(content) as image:
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a known format") from error
    except (OSError, ValueError, SyntaxError, EOFError, IndexError) as error:
        raise UnreadableImage(f"truncated or corrupt: {error}") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(str(error)) from error


def count_frames(content: bytes) -> int:
    """Decodes every frame: Pillow's `verify` passes broken files."""
    with _opened(content) as image:
        frames = 0
        for frame in ImageSequence.Iterator(image):
            frame.load()
            frames += 1
        return frames


def read_frames(content: bytes, indexes: list[int]) -> list[Image.Image]:
    with _opened(content) as image:
        frames = []
        for index in indexes:
            image.seek(index)
            frames.append(image.convert("RGBA"))
        return frames
