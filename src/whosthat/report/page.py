"""Fills a template. Every value is escaped, and every picture lives inside the page."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image


def embedded(file: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file).decode()}"


def embedded_image(image: Image.Image, kind: str = "png") -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return embedded(file.getvalue(), kind)


def render(template: str, **values: Any) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template(template).render(values)
