"""Train one run of `params.yaml`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.models.catalogue import require_known
from whosthat.tracking.live import LiveRun
from whosthat.tracking.sync import sync_if_possible
from whosthat.training.hardware import hardware_for, launch, needs_launch
from whosthat.training.job import Job
from whosthat.training.run import initial_model, train_run
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.params import Params


def train_tracked(workspace: Workspace, job: Job, folder: Path) -> None:
    model, resume_path = initial_model(job), workspace.resume_file(job.fingerprint)
    if not job.hardware.leads:
        train_run(job, model, folder, resume_path)
        return
    with FileLock(workspace.training_lock(job.fingerprint)):
        recipe = job.recipe.model_dump(mode="json")
        live = LiveRun(workspace, job.name, recipe, job.fingerprint, job.dataset.digest)
        try:
            train_run(job, model, folder, resume_path, live.log)
        except BaseException as error:
            live.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        sync_if_possible(workspace)


def run(workspace: Workspace, params: Params, name: str) -> None:
    if name not in params.train:
        raise WhosthatError(f"params.yaml has no run `{name}`; it has {', '.join(params.train)}.")
    recipe = params.train[name]
    require_known(recipe.model)
    if needs_launch(recipe):
        launch(recipe, ["train", name])
        return
    with hardware_for(recipe) as hardware:
        job = Job(name, recipe, Dataset.validated(workspace), params.noise.tiers, hardware)
        train_tracked(workspace, job, workspace.run(name))
