"""From a job to a run's folder: a checkpoint and its record."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from whosthat.config.training import ColourRecipe, SilhouetteRecipe
from whosthat.models.assisted import Assisted, Blend
from whosthat.models.catalogue import build_model
from whosthat.models.checkpoint import ModelCard, channels_last, save_checkpoint, weights_of
from whosthat.models.dinov2 import Dinov2, Top
from whosthat.models.matcher import Matcher
from whosthat.models.scout import Scout
from whosthat.models.template import Template
from whosthat.records.files import sha256_of
from whosthat.records.runs import CHECKPOINT, RunRecord, write_record
from whosthat.training.activations import Activations
from whosthat.training.job import Job
from whosthat.training.resume import Progress
from whosthat.training.ridge import fit_head
from whosthat.training.selection import fitted_temperature, validate
from whosthat.training.templates import exemplars_of, fitted_blend, remember
from whosthat.training.trainer import HistoryListener, Trainer
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing


def initial_model(job: Job) -> nn.Module:
    torch.manual_seed(job.recipe.seed)
    recipe, dataset = job.recipe, job.dataset
    model = build_model(
        recipe.model, len(dataset.labels), dataset.side, recipe.pretrained, bool(dataset.colour)
    )
    return channels_last(model.to(job.hardware.device))


def _assisted(job: Job, network: Scout) -> tuple[Assisted, Blend | None]:
    recipe = job.recipe
    assert isinstance(recipe, SilhouetteRecipe)
    if not recipe.templates:
        return Assisted(network, recipe.views), None
    remember(job, matcher := Matcher(len(job.dataset.labels), job.dataset.side))
    model = Assisted(network, recipe.views, matcher)
    model.exemplars = exemplars_of(job, network)
    blend = (job.refit and job.refit.blend) or fitted_blend(job, model)
    model.blend.copy_(torch.tensor(blend))
    return model, blend


def _on_activations(job: Job, model: Dinov2, cache: Path) -> tuple[Job, Top]:
    """The same job for the top of the network alone, with its head fitted."""
    recipe = job.recipe
    tuned, share = (
        (recipe.tune_blocks, recipe.patch_share) if isinstance(recipe, ColourRecipe) else (0, 1)
    )
    activations = Activations(job.dataset, model, tuned, cache / job.encoding)
    validation = {} if job.is_refit else job.dataset.sets("validation", recipe.validate_on)
    activations.prepare(np.concatenate([job.rows, *validation.values()]))
    fit_head(model.head, activations.summaries, job.rows, job.dataset.targets, recipe.ridge)
    return replace(job, dataset=activations), Top(model, tuned, share)


def _fit(job: Job, learner: nn.Module, resume_path: Path, listener: HistoryListener) -> Progress:
    if isinstance(learner, Template | Matcher):
        remember(job, learner)
    elif not isinstance(learner, Top) or learner.blocks:
        progress = Trainer(job, learner, resume_path).fit(listener)
        if job.hardware.leads:
            learner.load_state_dict(progress.selected_weights)
        return progress
    scores = {} if job.is_refit else validate(learner, job.dataset, job.recipe.validate_on)
    return Progress({}, [{"epoch": 1, **scores}], 1)


def train_run(
    job: Job,
    model: nn.Module,
    folder: Path,
    workspace: Workspace,
    listener: HistoryListener = lambda history: None,
) -> None:
    learner = model
    if isinstance(model, Dinov2):
        job, learner = _on_activations(job, model, workspace.activations)
    progress = _fit(job, learner, workspace.resume_file(job.fingerprint), listener)
    if not job.hardware.leads:
        return
    dataset, selected = job.dataset, progress.history[progress.selected_epoch - 1]
    views, blend = 1, None
    if isinstance(model, Scout):  # the history is of the bare network, but this is what answers
        assisted, blend = _assisted(job, model)
        model, learner, views = assisted, assisted, assisted.views
        if not job.is_refit and (blend or views > 1):
            selected = validate(model, dataset, job.recipe.validate_on)
    temperature = job.refit.temperature if job.refit else 1
    if not (job.refit or blend):  # a blend is calibrated already
        temperature = fitted_temperature(learner, dataset, job.recipe)
    card = ModelCard(
        job.recipe.model,
        dataset.side,
        dataset.labels,
        dataset.numbers,
        dataset.digest,
        temperature,
        dataset.colour,
        views,
        blend,
    )
    with publishing(folder) as (draft,):
        draft.mkdir()
        save_checkpoint(draft / CHECKPOINT, weights_of(model), card)
        record = RunRecord(
            name=job.name,
            recipe=job.recipe.model_dump(mode="json"),
            data_digest=dataset.digest,
            fingerprint=job.fingerprint,
            refit=job.is_refit,
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            training_images=len(job.rows),
            checks=progress.checks,
            history=progress.history,
            selected_epoch=progress.selected_epoch,
            validation={k.split("/")[1]: v for k, v in selected.items() if "macro_top1" in k},
            artifacts={CHECKPOINT: sha256_of(draft / CHECKPOINT)},
        )
        write_record(draft, record)
