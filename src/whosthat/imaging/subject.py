"""The outline of the one subject in a picture, where a wrong outline would be stored for good."""

import numpy as np
from PIL import Image

from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.parts import rim
from whosthat.imaging.shadows import figure_alone, find_shadow, outline_of

BUSY, BOXY = 0.25, 0.95  # share of the edge that is not background; share of its box that it fills


def _is_box(alpha: Image.Image) -> bool:
    return bool(np.mean(np.asarray(alpha.crop(alpha.getbbox())) >= 128) > BOXY)


def subject_of(frame: Image.Image) -> Image.Image:
    """A silhouette, a cut-out, or the largest thing on a plain page. `frame` is RGBA."""
    if (shadow := find_shadow(frame)) and shadow.certain:
        return shadow.alpha
    if not _is_box(alpha := frame.getchannel("A")):
        return alpha
    page = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame)
    outline = outline_of(page)
    figure = figure_alone(outline) if np.mean(rim(np.asarray(outline)) > 0) <= BUSY else None
    if figure is None or _is_box(figure):
        raise UnreadableImage("it needs one subject on a transparent or plain background")
    return figure
