"""An SVG file to a PNG file. It loads nothing from outside, and has limits that drawings keep."""

import base64
import io
from contextlib import suppress
from functools import cache
from xml.etree import ElementTree

import resvg_py
from PIL import Image, UnidentifiedImageError

from whosthat.errors import UnreadableImage

SIZE = 384
DEEPEST, MOST_ELEMENTS, MOST_PIXELS = 100, 200_000, 50_000_000
BEFORE_XML = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and white space


def is_markup(content: bytes) -> bool:
    return content[:1024].lstrip(BEFORE_XML).startswith(b"<")


def _links(element: ElementTree.Element) -> dict[str, str]:
    return {key: link.strip() for key, link in element.items() if key.rpartition("}")[2] == "href"}


def _refuse_bulk(drawing: ElementTree.Element) -> None:
    """Each `use` counts as all that it stands for."""
    named = {f"#{element.get('id')}": element for element in reversed([*drawing.iter()])}

    @cache
    def count(element: ElementTree.Element, depth: int) -> int:
        if depth > DEEPEST:
            raise UnreadableImage(f"an SVG file may be nested at most {DEEPEST} deep")
        links = _links(element).values() if element.tag.endswith("use") else ()
        inner = [*element, *(named[link] for link in links if link in named)]
        if (total := 1 + sum(count(each, depth + 1) for each in inner)) > MOST_ELEMENTS:
            raise UnreadableImage(f"an SVG file may draw at most {MOST_ELEMENTS:,} elements")
        return total

    count(drawing, 1)


def _pixels_in(link: str) -> int:
    with suppress(ValueError, OSError):
        width, height = Image.open(io.BytesIO(base64.b64decode(link.partition(",")[2] + "=="))).size
        return width * height
    return 0


def parsed(content: bytes) -> ElementTree.Element:
    if b"<html" in content[:1024].lower():  # what a failed download leaves
        raise UnidentifiedImageError
    drawing = ElementTree.fromstring(content.lstrip())
    if drawing.tag.rpartition("}")[2] != "svg":
        raise UnidentifiedImageError
    return drawing


def rendered(content: bytes) -> bytes:
    _refuse_bulk(drawing := parsed(content))
    pixels = 0
    for element in drawing.iter():  # resvg would read any file that a link names
        for key, link in _links(element).items():
            if not link.startswith(("#", "data:")) or ".." in link.split("/"):
                del element.attrib[key]
            elif (pixels := pixels + _pixels_in(link)) > MOST_PIXELS:
                raise UnreadableImage(
                    f"an SVG file may embed at most {MOST_PIXELS // 10**6} megapixels"
                )
    return resvg_py.svg_to_bytes(
        svg_string=ElementTree.tostring(drawing, encoding="unicode"),
        width=SIZE,
        height=SIZE,
        dpi=96,  # without it, a size in mm or pt comes out as zero
        # Fonts make the pixels depend on the machine, and take time to load.
        skip_system_fonts=drawing.find(".//{*}text") is None,
    )
