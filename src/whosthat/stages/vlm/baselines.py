"""The same pictures as raw pixels, and as DINOv2 sees them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from whosthat.data.gallery import STYLES, Gallery, shown
from whosthat.data.unrelated import unrelated_photos
from whosthat.records.bundles import write_bundle
from whosthat.vlm.baselines import baselines
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    gallery, parts = Gallery(workspace, params.gallery), dict[str, np.ndarray]()
    for name, (side, encode) in baselines().items():
        pictures = {style: gallery.pixels(style, gallery.having(style), side) for style in STYLES}
        pictures["control"] = np.stack([shown(photo, side) for photo in unrelated_photos()])
        parts |= {f"{name}.{key}": encode(pixels) for key, pixels in pictures.items()}
    write_bundle(workspace.data("vlm/baselines"), parts, **gallery.facts)
