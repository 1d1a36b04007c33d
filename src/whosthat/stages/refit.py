"""Train the winning recipe again on every image, the withheld ones included."""

from __future__ import annotations

import shutil
from typing import TYPE_CHECKING

from whosthat.config.training import RECIPES
from whosthat.data.tasks import validated_dataset
from whosthat.models.checkpoint import read_card
from whosthat.records.runs import read_record, verified_checkpoint
from whosthat.stages.train import train_tracked
from whosthat.training.hardware import hardware_for, launch, needs_launch
from whosthat.training.job import Job, Refit
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import TaskParams


def run(workspace: Workspace, params: TaskParams) -> None:
    selected = workspace.model("selected")
    winner, card = read_record(selected), read_card(verified_checkpoint(selected))
    if not params.refit:
        with publishing(workspace.model("refit")) as (draft,):
            shutil.copytree(selected, draft, copy_function=shutil.copyfile)
        return
    recipe = RECIPES[workspace.task].model_validate(winner.recipe)
    if needs_launch(recipe):
        launch(recipe)
        return
    rates = [scores.get("train/lr", 0) for scores in winner.history[: winner.selected_epoch]]
    with hardware_for(recipe) as hardware:
        name, dataset = f"{winner.name}-refit", validated_dataset(workspace, winner.recipe)
        refit = Refit(rates, card.temperature, card.blend)
        job = Job(name, recipe, dataset, params.tiers, hardware, refit)
        train_tracked(workspace, job, workspace.model("refit"))
