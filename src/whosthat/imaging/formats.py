"""Opening a file's bytes by what they hold, whatever the file is called."""

import io
import struct
import zlib
from functools import cache
from xml.etree import ElementTree

import pillow_heif
import resvg_py
from PIL import Image, UnidentifiedImageError

SVG_SIDE = 384
PIXEL_LIMIT = 300_000_000  # phones reach 200 million
# Pillow's other readers include ones that start Ghostscript or take text for an image.
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "ICO", "JPEG2000", "PPM"]
BEFORE_XML = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and white space
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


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
        width=SVG_SIDE,
        height=SVG_SIDE,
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
