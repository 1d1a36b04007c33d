"""Probe every layer, and keep the probes of the chosen one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whosthat.data.species import read_species
from whosthat.progress import track
from whosthat.records.bundles import Bundle, write_bundle
from whosthat.vlm.probes import Probes
from whosthat.vlm.space import Vectors
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    folder = workspace.data("vlm/vectors/species")
    vectors, lens = Vectors.read(folder), Bundle(folder).array("lens")
    species = read_species(workspace.species_table, "types", "family")
    probes = Probes(vectors, species, params.retrieval.reported, params.probes)
    layers = track(vectors.layers, len(vectors.layers), "Probing layers")
    parts = {"scores": pd.DataFrame(probes.scores(layer, lens) for layer in layers)}
    layer = Bundle(workspace.data("vlm/retrieval")).facts["encoders"]["vlm"]["layer"]
    for key in probes.classes:
        probe = probes.fit(layer, key, np.arange(len(vectors.names)))
        parts |= {f"{key}.weights": probe.coef_, f"{key}.biases": probe.intercept_}
    facts = {"layer": layer, "classes": probes.classes, "commonest_type": probes.commonest_type}
    write_bundle(workspace.data("vlm/probes"), parts, **facts)
