"""Score every name of the gallery as the answer to some of its pictures."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from whosthat.data.gallery import Gallery, drawn
from whosthat.records.bundles import write_bundle
from whosthat.vlm.journal import resumable
from whosthat.vlm.looking import weigh_names
from whosthat.vlm.model import Vlm
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    gallery, vlm = Gallery(workspace, params.gallery), Vlm(params.model)
    labels = drawn(gallery.names, params.likelihood.species, params.likelihood.seed)
    with resumable(workspace, "likelihood", vlm) as journal:
        found = journal.over_pictures(
            "Weighing names",
            labels,
            partial(gallery.pixels, "high", side=params.model.size),
            lambda pictures, _: {"scores": weigh_names(vlm, pictures, gallery.names)},
            gallery.names,
        )
        write_bundle(workspace.data("vlm/likelihood"), found, labels=labels, names=gallery.names)
