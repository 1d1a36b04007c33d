"""Train the winning recipe again on every outline, the withheld ones included."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.config.training import Recipe
from whosthat.data.dataset import Dataset
from whosthat.records.runs import read_record
from whosthat.stages.train import train_tracked
from whosthat.training.hardware import hardware_for, launch, needs_launch
from whosthat.training.job import Job
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    winner = read_record(workspace.model("selected"))
    recipe = Recipe.model_validate(winner.recipe)
    if needs_launch(recipe):
        launch(recipe, ["refit"])
        return
    with hardware_for(recipe) as hardware:
        name, dataset = f"{winner.name}-refit", Dataset.validated(workspace)
        job = Job(name, recipe, dataset, params.noise.tiers, hardware, winner.selected_epoch)
        train_tracked(workspace, job, workspace.model("refit"))
