"""Choose the layer by retrieval across art styles, on species that are not reported."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.records.bundles import write_bundle
from whosthat.vlm.retrieval import chosen, retrieval_by_layer
from whosthat.vlm.space import Vectors
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    settings, baselines = params.retrieval, workspace.data("vlm/baselines")
    encoders = {"vlm": Vectors.read(workspace.data("vlm/vectors/species"))}
    encoders |= {name: Vectors.read(baselines, f"{name}.") for name in ("dinov2", "pixels")}
    tables = {
        name: retrieval_by_layer(found, settings.reported) for name, found in encoders.items()
    }
    figures = {
        n: chosen(table, settings.layer if n == "vlm" else None) for n, table in tables.items()
    }
    curves = pd.concat(tables, names=["encoder"]).reset_index("encoder")
    write_bundle(workspace.data("vlm/retrieval"), {"curves": curves}, encoders=figures)
    print("Retrieval at layer {layer}: {top1:.1%} of {queries} species.".format(**figures["vlm"]))
