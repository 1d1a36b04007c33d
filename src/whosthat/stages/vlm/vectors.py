"""Show the model each species and some unrelated photos, and store what every layer holds."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from whosthat.data.gallery import STYLES, Gallery, shown
from whosthat.data.unrelated import unrelated_photos
from whosthat.records.bundles import write_bundle
from whosthat.vlm.journal import resumable
from whosthat.vlm.looking import look
from whosthat.vlm.model import Vlm
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    gallery, vlm, side = Gallery(workspace, params.gallery), Vlm(params.model), params.model.size
    photos = np.stack([shown(photo, side) for photo in unrelated_photos()])
    with resumable(workspace, "vectors", vlm) as journal:
        high, low = (
            journal.over_pictures(
                f"Looking at {style} pictures",
                gallery.having(style),
                partial(gallery.pixels, style, side=side),
                partial(lambda names, pictures, _: look(vlm, pictures, names), names),
                names,
            )
            for style, names in zip(STYLES, (gallery.names, []), strict=True)
        )
        control = journal.over_pictures(
            "Looking at photos",
            range(len(photos)),
            lambda rows: photos[rows],
            lambda pictures, _: look(vlm, pictures),
        )
        looks = {"high": high, "low": low, "control": control}
        write_bundle(
            workspace.data("vlm/vectors/species"),
            {key: found["vectors"] for key, found in looks.items()} | {"lens": high["lens"]},
            model=params.model.model_dump(),
            precision=vlm.precision,
            weights=vlm.weights,
            **gallery.facts,
        )
