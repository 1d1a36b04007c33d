"""Make one trial's split, and take it through the gate."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from whosthat.data.dataset import write_split
from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.data.species import species_names
from whosthat.data.splits import split_images
from whosthat.data.summary import summarise_split
from whosthat.data.trial_splits import barred, trial_sides
from whosthat.records.files import write_json
from whosthat.validation.gate import open_gate
from whosthat.validation.silhouettes import check_silhouettes
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params, name: str) -> None:
    assert params.trials
    trial, workspace = params.trials.splits[name], workspace.on_split(name)
    raw, silhouettes, noise = (Shards(workspace.data(n)) for n in ("raw", "silhouettes", "noise"))
    settings, outlines = trial.over(params.split), silhouettes.manifest
    sides = partial(trial_sides, trial=trial, settings=settings)
    images = split_images(outlines, noise.manifest, silhouettes.pixels, settings, sides)
    with publishing(workspace.split, workspace.result("split.json")) as (folder, figures):
        write_split(folder, images, silhouettes, noise)
        write_json(figures, summarise_split(images))

    dataset = SilhouetteSet(workspace, verify_shards=False)
    species = list(species_names(workspace.species_table).values())
    left_out = barred(outlines, trial, settings.seed)
    outcomes = check_silhouettes(raw, dataset, species, settings, left_out)
    open_gate(workspace, outcomes, dataset.digest)
