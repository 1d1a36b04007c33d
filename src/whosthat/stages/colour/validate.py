"""The gate for colour pictures: training depends on what this stage writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.config.colour import RAW
from whosthat.data.picture_set import PictureSet
from whosthat.data.species import REGIONS, species_names, with_region
from whosthat.duplicates.stored import read_groups
from whosthat.validation.gate import open_gate
from whosthat.validation.pictures import check_pictures
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.params import ColourParams


def run(workspace: Workspace, params: ColourParams) -> None:
    dataset, known = PictureSet(workspace, verify_shards=False), None
    if params.pictures.images == RAW:
        names = species_names(workspace.species_table).values()
        known = [with_region(name, form) for name in names for form in ("default", *REGIONS)]
    groups = read_groups(workspace.data("duplicates"), dataset.pictures.digest)
    open_gate(workspace, check_pictures(dataset, groups, known, params.split), dataset.digest)
