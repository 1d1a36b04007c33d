"""The gate: training depends on what this stage writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.data.species import species_names
from whosthat.validation.gate import open_gate
from whosthat.validation.silhouettes import check_silhouettes
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    # The rules check each item's bytes, and so can name the images that a damaged shard held.
    raw = Shards(workspace.data("raw"), verify_shards=False)
    dataset = SilhouetteSet(workspace, verify_shards=False)
    species = list(species_names(workspace.species_table).values())
    open_gate(workspace, check_silhouettes(raw, dataset, species, params.split), dataset.digest)
