"""Image files to upright RGBA frames, whatever they are called, or to why they cannot be read."""

import contextlib
import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import resvg_py
from PIL import ExifTags, Image, ImageCms, ImageSequence, UnidentifiedImageError

from whosthat.errors import WhosthatError

SVG_SIZE = 384
PIXEL_LIMIT = 300_000_000  # phones reach 200 million
# Pillow's other readers include ones that start Ghostscript or take text for an image.
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "ICO", "JPEG2000", "PPM"]
BEFORE_XML = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and white space
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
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


@cache
def _prepare_pillow() -> None:
    pillow_heif.register_heif_opener(thumbnails=False)
    Image.MAX_IMAGE_PIXELS = PIXEL_LIMIT


def _rendered_svg(content: bytes) -> bytes:
    drawing = ElementTree.fromstring(content.lstrip())
    if drawing.tag.rpartition("}")[2] != "svg":
        raise UnidentifiedImageError
    for element in drawing.iter():  # resvg would read any file that a link names
        for key, link in list(element.items()):
            inside = link.lstrip().startswith(("#", "data:")) and ".." not in link.split("/")
            if key.rpartition("}")[2] == "href" and not inside:
                del element.attrib[key]
    return resvg_py.svg_to_bytes(
        svg_string=ElementTree.tostring(drawing, encoding="unicode"),
        width=SVG_SIZE,
        height=SVG_SIZE,
        dpi=96,  # without it, a size in mm or pt comes out as zero
        # Fonts make the pixels depend on the machine, and take time to load.
        skip_system_fonts=drawing.find(".//{*}text") is None,
    )


def _with_sound_checksums(png: bytes) -> bytes:
    """Mend ancillary chunks, as browsers forgive them. Pillow's switch also admits cut files."""
    start = len(PNG_SIGNATURE)
    while start + 12 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 8 + length
        if kind[:1].islower() and end + 4 <= len(png):
            checksum = zlib.crc32(png[start + 4 : end]).to_bytes(4)
            if png[end : end + 4] != checksum:
                png = png[:end] + checksum + png[end + 4 :]
        if kind in (b"IDAT", b"IEND"):  # Pillow checks none from here on
            break
        start = end + 4
    return png


def open_image(content: bytes) -> Image.Image:
    """Reads the header alone."""
    _prepare_pillow()
    if content.startswith(PNG_SIGNATURE):
        content = _with_sound_checksums(content)
    elif content[:1024].lstrip(BEFORE_XML).startswith(b"<"):
        if b"<html" in content[:1024].lower():  # what a failed download leaves
            raise UnidentifiedImageError
        content = _rendered_svg(content)
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    if image.width * image.height > PIXEL_LIMIT:
        raise Image.DecompressionBombError
    return image


class UnreadableImage(WhosthatError):
    """The message is the reason, without the file's name."""


@contextlib.contextmanager
def _explaining_faults() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a known format, or a truncated one") from error
    except (*DECODER_FAULTS, struct.error) as error:
        raise UnreadableImage(f"truncated or corrupt: {str(error).strip()}") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"it has more than {PIXEL_LIMIT // 10**6} megapixels") from error


@contextlib.contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    if not content:
        raise UnreadableImage("the file is empty")
    with _explaining_faults(), open_image(content) as image:
        yield image


def require_image(content: bytes) -> None:
    """From the header alone."""
    with _opened(content):
        return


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


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
        grey = np.asarray(image)
        white = 65535 if image.mode != "F" else 1 if grey.max() <= 1 else 255
        frame = Image.fromarray(
            (grey * np.float32(255 / white) + 0.5).clip(0, 255).astype(np.uint8)
        )
        if "transparency" in image.info:
            frame.putalpha(Image.fromarray(grey != image.info["transparency"]))
        return frame
    if image.has_transparency_data and image.mode != "RGBA":
        return image.convert("RGBA")
    plain = {"1": "L", "P": "RGB", "LAB": "RGB"}
    return image.convert(plain[image.mode]) if image.mode in plain else image


def _frame(image: Image.Image, shrink: int = 1) -> Image.Image:
    image.load()
    frame = _eight_bit(image).reduce(shrink)
    profile = image.info.get("icc_profile")
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, frame.mode)):
        frame = transform.apply(frame)
    with contextlib.suppress(*DECODER_FAULTS, struct.error):  # bad EXIF leaves the pixels sound
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in TURNS:
            frame = frame.transpose(TURNS[orientation])
    return frame.convert("RGBA")


def _load_frames(image: Image.Image) -> int:
    """Decodes every frame: Pillow's `verify` passes broken files."""
    frames = 0
    for frame in ImageSequence.Iterator(image):
        frame.load()
        frames += 1
    return frames


def count_frames(content: bytes) -> int:
    with _opened(content) as image:
        return _load_frames(image) if image.format in ("GIF", "PNG", "WEBP") else _still(image)


def _still(image: Image.Image) -> int:
    """A phone's JPEG or HEIC may hold further images, but they are depth maps, not frames."""
    image.load()
    return 1


def read_frames(content: bytes, indexes: list[int]) -> list[Image.Image]:
    with _opened(content) as image:
        frames = []
        for index in indexes:
            image.seek(index)
            frames.append(_frame(image))
        return frames


class Still:
    """A file's first frame, or an image that is decoded already, at each size that is asked for."""

    def __init__(self, source: bytes | Image.Image) -> None:
        self._source = source

    def at(self, size: int) -> Image.Image:
        """A large one is shrunk early, but keeps at least twice `size`."""
        if isinstance(source := self._source, Image.Image):
            with _explaining_faults():
                return _frame(source, max(1, max(source.size) // (2 * size)))
        with _opened(source) as image:
            shrink = max(1, max(image.size) // (2 * size))
            if is_jpeg := image.format in ("JPEG", "MPO"):
                image.draft(None, (max(1, image.width // shrink), max(1, image.height // shrink)))
            frame = _frame(image, max(1, max(image.size) // (2 * size)))
            if image.format in ("GIF", "PNG") and getattr(image, "is_animated", False):
                _load_frames(image)
            elif not is_jpeg:  # each size of a JPEG file needs its own draft
                self._source = image
            return frame


def read_still(content: bytes, size: int) -> Image.Image:
    return Still(content).at(size)
