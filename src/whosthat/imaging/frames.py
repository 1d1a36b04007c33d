"""Opening an image file, and making an upright RGBA frame of it in sRGB, in this process."""

import contextlib
import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from whosthat.errors import UnreadableImage
from whosthat.imaging import deep, svg

PIXEL_LIMIT = 300_000_000  # phones reach 200 million
# Pillow's other readers include ones that start Ghostscript or take text for an image.
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "ICO", "JPEG2000", "PPM"]
PNG_SIGNATURE, MOST_CHUNKS = b"\x89PNG\r\n\x1a\n", 10_000
LFS_POINTER = b"version https://git-lfs"
STRIP_PIXELS = 2**23  # converted at once, so that a large picture is in memory only once
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DECODER_FAULTS = (OSError, ValueError, SyntaxError, EOFError, LookupError, RuntimeError, TypeError)


class Origin(NamedTuple):
    """What a frame no longer shows of its file. It travels in the image's `info`."""

    size: tuple[int, int]
    range: deep.Range | None = None
    note: str | None = None  # of pages or bands that were left out


def origin_of(image: Image.Image) -> Origin:
    return image.info.get("origin") or Origin(image.size)


@cache
def _prepare_pillow() -> None:
    pillow_heif.register_heif_opener(thumbnails=False)
    Image.MAX_IMAGE_PIXELS = PIXEL_LIMIT


def _with_sound_checksums(png: bytes) -> bytes:
    """Mend ancillary chunks, as browsers forgive them. Pillow's switch also admits cut files."""
    start, mended = len(PNG_SIGNATURE), None
    for _ in range(MOST_CHUNKS):
        length, kind = struct.unpack(">I4s", png[start : start + 8].ljust(8))
        end = start + 8 + length
        if kind in (b"IDAT", b"IEND") or end + 4 > len(png):  # Pillow checks none from here on
            return bytes(mended or png)
        checksum = zlib.crc32(png[start + 4 : end]).to_bytes(4)
        if kind[:1].islower() and png[end : end + 4] != checksum:
            mended = mended or bytearray(png)
            mended[end : end + 4] = checksum
        start = end + 4
    raise UnreadableImage(f"a PNG file may have at most {MOST_CHUNKS:,} chunks before its pixels")


@contextlib.contextmanager
def explaining_faults() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a known format, or a truncated one") from error
    except (*DECODER_FAULTS, struct.error, zlib.error, ArithmeticError) as error:
        raise UnreadableImage(f"truncated or corrupt: {str(error).strip()}") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"it has more than {PIXEL_LIMIT // 10**6} megapixels") from error
    except MemoryError as error:
        raise UnreadableImage("it needs too much memory to decode") from error


def open_image(content: bytes) -> Image.Image:
    """Reads the header alone, except of a drawing."""
    _prepare_pillow()
    if not content:
        raise UnreadableImage("the file is empty")
    if content.startswith(LFS_POINTER):
        raise UnreadableImage("it is a Git LFS pointer; `git lfs pull` fetches the image")
    if content.startswith(PNG_SIGNATURE):
        content = _with_sound_checksums(content)
    elif svg.is_markup(content):
        content = svg.rendered(content)
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    if image.width * image.height > PIXEL_LIMIT:
        raise Image.DecompressionBombError
    return image


def _from_values(values: np.ndarray, like: Image.Image | None = None) -> Image.Image:
    image, found = (
        (Image.fromarray(values), None) if values.dtype == np.uint8 else deep.stretched(values)
    )
    image.info["origin"] = Origin(image.size, found)
    if like:
        image.info |= {
            "icc_profile": like.info.get("icc_profile"),
            "exif": like.getexif().tobytes(),
        }
        if "A" in like.mode:
            image.putalpha(like.getchannel("A"))
        elif "transparency" in like.info:
            shown = np.atleast_3d(values != like.info["transparency"]).any(axis=2)
            image.putalpha(Image.fromarray(shown))
    return image


def in_eight_bits(image: Image.Image) -> Image.Image:
    if not image.mode.startswith(("I", "F")):
        return image
    return _from_values(np.asarray(image), image)


def first_frame(content: bytes) -> Image.Image:
    """With 8 bits. It is not decoded yet, unless it had more."""
    tiff = (
        deep.read_tiff(content, PIXEL_LIMIT)
        if content.startswith(deep.TIFF_SIGNATURES)
        else deep.Tiff()
    )
    if tiff.values is not None:
        image = _from_values(tiff.values)
    else:
        try:
            image = open_image(content)
        except UnidentifiedImageError as error:
            if tiff.fault:
                raise UnreadableImage(f"this kind of TIFF cannot be read: {tiff.fault}") from error
            raise
        sound = _with_sound_checksums(content) if image.format == "PNG" else content
        colours = deep.colours_in_16_bits(image, sound)
        image = in_eight_bits(image) if colours is None else _from_values(colours, image)
    image.info["origin"] = origin_of(image)._replace(note=tiff.note)
    return image


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in ImageCms.getProfileDescription(source).lower():
            return None
        target = "RGBA" if mode == "RGBA" else "RGB"
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, target)
    except (OSError, ImageCms.PyCMSError):  # viewers ignore a broken profile too
        return None


def _reduced(image: Image.Image, shrink: int) -> Image.Image:
    plain = {"1": "L", "P": "RGB", "LAB": "RGB"}
    mode = "RGBA" if image.has_transparency_data else plain.get(image.mode, image.mode)
    (width, height), rows = image.size, shrink * (1 + STRIP_PIXELS // (shrink * image.width))
    if rows >= height:
        return (image if mode == image.mode else image.convert(mode)).reduce(shrink)
    frame = Image.new(mode, (-(-width // shrink), -(-height // shrink)))
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(height, top + rows)))
        frame.paste(strip.convert(mode).reduce(shrink), (0, top // shrink))
    return frame


def upright_frame(image: Image.Image, size: int | None = None) -> Image.Image:
    """A large one is shrunk early, but keeps at least twice `size`."""
    origin = origin_of(image)
    image.load()
    frame = _reduced(image, max(1, max(image.size) // (2 * size)) if size else 1)
    profile = image.info.get("icc_profile")
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, frame.mode)):
        frame = transform.apply(frame)
    with contextlib.suppress(*DECODER_FAULTS, struct.error):  # bad EXIF leaves the pixels sound
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in TURNS:
            frame = frame.transpose(TURNS[orientation])
    frame = frame.convert("RGBA")
    frame.info = {"origin": origin}
    return frame
