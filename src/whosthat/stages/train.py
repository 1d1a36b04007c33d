"""Train one run of `params.yaml`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from whosthat.data.tasks import validated_dataset
from whosthat.errors import WhosthatError
from whosthat.models.catalogue import require_known
from whosthat.tracking.live import LiveRun
from whosthat.tracking.sync import sync_if_possible
from whosthat.training.hardware import hardware_for, launch, needs_launch
from whosthat.training.job import Job
from whosthat.training.run import initial_model, train_run
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.params import TaskParams


def train_tracked(workspace: Workspace, job: Job, folder: Path) -> None:
    model = initial_model(job)
    if not job.hardware.leads:
        train_run(job, model, folder, workspace)
        return
    with FileLock(workspace.training_lock(job.fingerprint)):
        recipe = job.recipe.model_dump(mode="json")
        live = LiveRun(workspace, job.name, recipe, job.fingerprint, job.dataset.digest)
        try:
            train_run(job, model, folder, workspace, live.log)
        except BaseException as error:
            live.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        sync_if_possible(workspace)


def run(workspace: Workspace, params: TaskParams, name: str) -> None:
    if name not in params.train:
        raise WhosthatError(f"params.yaml has no run `{name}`; it has {', '.join(params.train)}.")
    recipe = params.train[name]
    require_known(recipe.model, workspace.task == "colour")
    if needs_launch(recipe):
        launch(recipe)
        return
    with hardware_for(recipe) as hardware:
        dataset = validated_dataset(workspace, recipe.model_dump())
        job = Job(name, recipe, dataset, params.tiers, hardware)
        train_tracked(workspace, job, workspace.run(name))
