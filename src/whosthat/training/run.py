"""From a job to a run's folder: a checkpoint and its record."""

from pathlib import Path

import torch

from whosthat.models.catalogue import build_model
from whosthat.models.checkpoint import ModelCard, channels_last, save_checkpoint, weights_of
from whosthat.models.inference import input_batches
from whosthat.models.template import Template
from whosthat.records.files import sha256_of
from whosthat.records.runs import CHECKPOINT, RunRecord, write_record
from whosthat.training.job import Job
from whosthat.training.resume import Progress
from whosthat.training.selection import validate
from whosthat.training.trainer import HistoryListener, Trainer
from whosthat.workspace.publishing import publishing


def initial_model(job: Job) -> torch.nn.Module:
    torch.manual_seed(job.recipe.seed)
    recipe, dataset = job.recipe, job.dataset
    model = build_model(recipe.model, len(dataset.labels), dataset.side, recipe.pretrained)
    return channels_last(model.to(job.hardware.device))


def _remember(job: Job, template: Template) -> Progress:
    dataset = job.dataset
    rows = job.rows[dataset.is_clean[job.rows]]
    batches = map(torch.from_numpy, input_batches(dataset, rows))
    template.remember(batches, torch.from_numpy(dataset.targets[rows]))
    template.to(job.hardware.device)
    scores = {} if job.is_refit else validate(template, dataset, job.recipe.validate_on)
    return Progress({}, [{"epoch": 1, **scores}], 1, weights_of(template))


def train_run(
    job: Job,
    model: torch.nn.Module,
    folder: Path,
    resume_path: Path,
    listener: HistoryListener = lambda history: None,
) -> None:
    if isinstance(model, Template):
        progress = _remember(job, model)
    else:
        progress = Trainer(job, model, resume_path).fit(listener)
    if not job.hardware.leads:
        return
    dataset, selected = job.dataset, progress.history[progress.selected_epoch - 1]
    card = ModelCard(
        job.recipe.model, dataset.side, dataset.labels, dataset.numbers, dataset.digest
    )
    with publishing(folder) as (draft,):
        draft.mkdir()
        save_checkpoint(draft / CHECKPOINT, progress.selected_weights, card)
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
