"""Images with more than 8 bits, or with several bands or pages, as instruments write them.

Their values have no agreed black and white, so each is stretched over its own range. That range
goes with the picture, and a project maps it back onto one scale for all of its images.
"""

import io
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from whosthat.errors import UnreadableImage

SAMPLED, ROWS_AT_ONCE = 2**20, 512
OUTLIERS = 0.0005  # share of the pixels, at either end, that may be dead or hot
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Range(NamedTuple):
    encoding: str  # such as uint16
    low: float  # the values that became black and white
    high: float


def _range_of(values: np.ndarray) -> Range:
    step = 1 + int((values.size / SAMPLED) ** 0.5)
    sample = values[::step, ::step].astype(np.float64)
    # Maps mark missing data by the lowest or highest number that there is.
    missing = np.iinfo(values.dtype).min if values.dtype.kind == "i" else np.nan
    known = sample[(np.abs(sample) < 1e30) & (sample != missing) & (sample != -9999)]
    lowest, low, high, highest = np.quantile(
        known if known.size else [0], [0, OUTLIERS, 1 - OUTLIERS, 1]
    )
    lowest = low if 0 < high - low < low - lowest else lowest
    highest = high if 0 < high - low < highest - high else highest
    if lowest == highest:  # a flat image shows its level
        lowest, highest = min(0, lowest), max(highest, 1 if values.dtype.kind == "f" else 65535)
    return Range(values.dtype.name, float(lowest), float(highest))


def stretched(values: np.ndarray) -> tuple[Image.Image, Range]:
    """From rows of grey or RGB. What is not a number becomes black."""
    found, pixels = _range_of(values), np.empty(values.shape, np.uint8)
    for top in range(0, len(values), ROWS_AT_ONCE):
        shares = (values[top : top + ROWS_AT_ONCE] - np.float64(found.low)) / (
            found.high - found.low
        )
        pixels[top : top + ROWS_AT_ONCE] = np.nan_to_num(shares).clip(0, 1) * 255 + 0.5
    return Image.fromarray(pixels), found


def rescaled(picture: Image.Image, own: Range, low: float, high: float) -> Image.Image:
    """From its own range to a shared one."""
    shares = (np.linspace(own.low, own.high, 256) - low) / (high - low)
    return picture.point((shares.clip(0, 1) * 255).round().astype(int).tolist() * 3)


def colours_in_16_bits(image: Image.Image, content: bytes) -> np.ndarray | None:
    """Pillow keeps only their high bytes, so it is asked again with the order swapped."""
    tiles = getattr(image, "tile", [])
    mode = next((t.args if isinstance(t.args, str) else t.args and t.args[0] for t in tiles), None)
    if not (isinstance(mode, str) and mode.startswith("RGB") and mode[-4:-1] == ";16"):
        return None
    swapped, again = (
        mode[:-1] + ("L" if mode.endswith("B") else "B"),
        Image.open(io.BytesIO(content)),
    )
    again.tile = [
        t._replace(args=swapped if isinstance(t.args, str) else (swapped, *(t.args or ())[1:]))
        for t in again.tile
    ]
    return np.asarray(image)[..., :3].astype(np.uint16) << 8 | np.asarray(again)[..., :3]


class Tiff(NamedTuple):
    values: np.ndarray | None = None  # if Pillow would misread them, or not at all
    note: str | None = None  # what is left out
    fault: str | None = None  # why there are no such values


def read_tiff(content: bytes, most_pixels: int) -> Tiff:
    import tifffile  # most folders have none

    found = Tiff()
    with (
        suppress(tifffile.TiffFileError, IndexError),
        tifffile.TiffFile(io.BytesIO(content)) as file,
    ):
        page, is_grey = file.pages.first, file.pages.first.photometric < 2
        if page.imagewidth * page.imagelength > most_pixels:
            raise Image.DecompressionBombError
        pages = sum(not (getattr(each, "subfiletype", 0) & 5) for each in file.pages)
        bands = page.samplesperpixel - sum(kind in (1, 2) for kind in page.extrasamples)
        shown = 3 if bands >= 3 else 1
        notes = [f"only the first of its {pages:,} pages is read"] * (pages > 1)
        if bands > shown and (is_grey or page.photometric == 2):
            notes.append(f"only {shown} of its {bands} bands, the first, are read")
        found = Tiff(note=", and ".join(notes) or None)
        is_plain = page.dtype in (np.uint8, bool) and (bands == 1 or not is_grey) and bands <= 4
        if is_plain or page.photometric > 2:
            return found
        try:
            values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1)  # (y, x, bands, planes)
        except (ValueError, KeyError, ImportError, NotImplementedError) as error:
            return found._replace(fault=str(error).strip("'\""))
        values = values.reshape(*values.shape[:2], -1)
        if values.dtype.kind not in "iuf":
            raise UnreadableImage(f"its pixels are {values.dtype.name} numbers")
        return found._replace(values=values[..., :3] if shown == 3 else values[..., 0])
    return found
