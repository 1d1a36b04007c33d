"""From a recipe to a run's folder, with a checkpoint and its record: `train` and `refit`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from whosthat.config.data import COPIED_LEAKED
from whosthat.config.params import Task
from whosthat.config.training import Recipe, is_backbone
from whosthat.data.dataset import Dataset
from whosthat.data.species import species_names
from whosthat.errors import WhosthatError
from whosthat.fingerprint import fingerprint
from whosthat.metrics import best_temperature
from whosthat.models.backbone import (
    BackboneSpec,
    TopBlocks,
    Trunk,
    describe_backbone,
    in_whole_patches,
)
from whosthat.models.captions import text_encoder
from whosthat.models.checkpoint import (
    ModelCard,
    build_model,
    load_checkpoint,
    read_card,
    save_checkpoint,
    weights_digest,
)
from whosthat.models.classifier import Classifier, Examples
from whosthat.models.encoding import CachedEncoder, EncodedDataset, in_precision
from whosthat.models.inference import logit_batches
from whosthat.models.names import NamesHead
from whosthat.models.scout import with_views
from whosthat.records import (
    CHECKPOINT,
    RunRecord,
    read_record,
    run_key,
    verified_checkpoint,
    write_record,
)
from whosthat.storage import atomic_write, digest_of, sha256_of
from whosthat.system import track
from whosthat.training.distributed import hardware_for, launch, needs_launch
from whosthat.training.fusion import with_templates
from whosthat.training.loop import Job, Listener, Refit, Trainer
from whosthat.training.resume import Progress
from whosthat.workspace import Workspace

# Given a run's name, recipe and data digest, it holds the run's lock and hears of each epoch.
Tracker = Callable[[str, Recipe, str], AbstractContextManager[Listener]]


def _untracked(*_: object) -> AbstractContextManager[Listener]:
    return nullcontext(lambda history: None)


def backbone_of(recipe: Recipe, stored_size: int | None = None) -> BackboneSpec | None:
    """Silhouettes keep their stored size, but for `dinov2`, which has its own."""
    if not is_backbone(recipe.model):
        return None
    size = recipe.size or (None if recipe.model == "dinov2" else stored_size)
    return in_whole_patches(recipe.model, describe_backbone(recipe, size))


def _scored_weights(refit: Refit) -> Classifier:
    """The run's network as it left training, without its views and templates."""
    scored, card = load_checkpoint(refit.checkpoint)
    model = build_model(replace(card, views=1, fusion=None))
    encoder = scored.encoder.get_submodule("network" if card.views > 1 else "")
    model.encoder.load_state_dict(encoder.state_dict())
    model.head.load_state_dict(scored.head.state_dict(), strict=False)
    return model


def _with_every_species(card: ModelCard, species_table: Path) -> ModelCard:
    """Those without a picture come last, so that the data set's targets still count."""
    others = {
        n: name for n, name in species_names(species_table).items() if name not in card.labels
    }
    return replace(card, labels=[*card.labels, *others.values()], numbers=[*card.numbers, *others])


def initial_model(job: Job, workspace: Workspace) -> tuple[Classifier, ModelCard]:
    recipe, data = job.recipe, job.dataset
    card = ModelCard(recipe.model, data.image_size, data.labels, data.numbers, data.digest)
    backbone = (job.refit and job.refit.card.backbone) or backbone_of(recipe, data.image_size)
    card = replace(card, colour=data.colour, backbone=backbone)
    if recipe.names and any(card.numbers):
        card = _with_every_species(card, workspace.species_table)
    torch.manual_seed(recipe.seed)
    if job.refit and job.continues:
        return _scored_weights(job.refit).to(job.hardware.device), card
    model = build_model(card, recipe.pretrained)
    if backbone and isinstance(model.head, NamesHead):
        encode = text_encoder(recipe.model, backbone.revision, job.hardware, workspace.features)
        model.head.learn_names(card.labels, recipe.names, encode)
    return model.to(job.hardware.device), card


def resume_path(job: Job, workspace: Workspace) -> Path:
    """Other parameters, data, code or hardware never find the file."""
    tiers = {name: tier.model_dump() for name, tier in job.tiers.items()}
    setting = digest_of([repr(job.refit), tiers, fingerprint(__name__), str(job.hardware)])
    key = run_key(job.name, job.recipe, job.dataset.digest)
    return workspace.training_state(f"{key}-{setting[:16]}.resume")


def _examples(job: Job, encoder: Callable[[Tensor], Tensor]) -> Examples:
    encode = torch.no_grad()(lambda images: encoder(images.to(job.hardware.device)).cpu())
    return Examples(job.dataset, job.rows, job.recipe, job.tiers, encode)


def _encode(job: Job, dataset: EncodedDataset) -> None:
    """Fill the cache. Several ranks each take their part of every step."""
    ranks, step = job.recipe.processes, job.recipe.processes * dataset.batch
    rows = np.concatenate([job.rows, *dataset.sets("validation", job.recipe.validate_on).values()])
    starts, fill = range(0, len(rows), step), dataset.share if ranks > 1 else dataset.inputs
    for start in track(starts, len(starts), "Encoding") if job.hardware.leads else starts:
        fill(rows[start + job.hardware.rank : start + step : ranks])


def _behind_cache(job: Job, model: Classifier, cache: Path) -> tuple[Job, Classifier, Examples]:
    """The job on cached features, and the part of the model that takes them."""
    recipe = job.recipe
    trunk = Trunk(model.encoder, recipe.tune_blocks) if recipe.tune_blocks else None
    encoder = CachedEncoder(in_precision(trunk or model.encoder, recipe), cache)
    # A trunk's features are stored as float16. Both kinds of run fit the same head on them.
    _encode(job, dataset := EncodedDataset(job.dataset, encoder, torch.float16))
    job = replace(job, dataset=dataset)
    if trunk is None:
        return job, Classifier(nn.Identity(), model.head), _examples(job, nn.Identity())
    top = TopBlocks(model.encoder, trunk, recipe.patch_share)
    examples = _examples(job, lambda stored: stored[:, : trunk.summaries].flatten(1))
    return job, Classifier(top, model.head), examples


def _fitted_temperature(model: nn.Module, job: Job) -> float:
    honest = [name for name in job.recipe.validate_on if name != COPIED_LEAKED]
    rows = np.concatenate(list(job.dataset.sets("validation", honest).values()))
    logits = np.concatenate(list(logit_batches(model, job.dataset, rows)))
    return best_temperature(logits, job.dataset.targets[rows])


def train_run(
    job: Job, folder: Path, workspace: Workspace, listener: Listener = lambda history: None
) -> None:
    recipe, (model, card) = job.recipe, initial_model(job, workspace)
    learner, examples = model, _examples(job, in_precision(model.encoder, recipe))
    if job.hardware.leads and not recipe.has_epochs:  # else the trainer does, once it has resumed
        listener([])
    if recipe.frozen:
        job, learner, examples = _behind_cache(job, model, workspace.features)
    if not job.continues:
        model.eval().head.cpu().fit(examples)
    model.to(job.hardware.device)
    if recipe.has_epochs:
        progress = Trainer(job, learner, resume_path(job, workspace)).fit(listener)
    else:
        progress = Progress({}, [{"epoch": 1, **job.validate(learner)}], 1)
    if not job.hardware.leads:
        return
    if recipe.has_epochs:
        learner.load_state_dict(progress.selected_weights)
    learner.eval()

    selected = progress.history[progress.selected_epoch - 1]
    if recipe.templates or recipe.views > 1:  # the history is of the bare network, but this answers
        if recipe.templates:
            model, fusion = with_templates(job, model, examples)
        else:
            model, fusion = with_views(model, recipe.views), None
        learner, card = model, replace(card, views=recipe.views, fusion=fusion)
        selected = job.validate(model)
    if job.refit:
        card = replace(card, temperature=job.refit.card.temperature)
    elif not card.fusion:  # fusion weights are calibrated already
        card = replace(card, temperature=_fitted_temperature(job.predicting(learner), job))

    if card.backbone and card.backbone.revision and not recipe.has_epochs:
        card = replace(card, encoder_digest=weights_digest(model.encoder))

    with atomic_write(folder) as (draft,):
        draft.mkdir()
        save_checkpoint(draft / CHECKPOINT, model, card)
        record = RunRecord(
            name=job.name,
            recipe=recipe,
            data_digest=job.dataset.digest,
            refit=bool(job.refit),
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            training_images=len(job.rows),
            checks=progress.checks,
            history=progress.history,
            selected_epoch=progress.selected_epoch,
            validation={k.split("/")[1]: v for k, v in selected.items() if "macro_top1" in k},
            artifacts={CHECKPOINT: sha256_of(draft / CHECKPOINT)},
        )
        write_record(draft, record)


def validated_dataset(workspace: Workspace, recipe: Recipe) -> Dataset:
    backbone = backbone_of(recipe)
    size = backbone.size if backbone else recipe.size
    dataset = Dataset(workspace.on_split(recipe.split), size or 0, recipe.trim)
    dataset.require_validated()
    return dataset


def _run_job(
    workspace: Workspace,
    params: Task,
    tracker: Tracker,
    name: str,
    recipe: Recipe,
    refit: Refit | None = None,
) -> None:
    dataset = validated_dataset(workspace, recipe)  # here too, so that a fault is reported once
    if needs_launch(recipe):
        launch(recipe)
        return
    with hardware_for(recipe) as hardware:
        if hardware.leads:
            print(f"{name}: training on {hardware}", flush=True)
        job = Job(name, recipe, dataset, params.tiers, hardware, refit)
        folder = workspace.model("refit") if refit else workspace.run(name)
        with (tracker if hardware.leads else _untracked)(name, recipe, dataset.digest) as listener:
            train_run(job, folder, workspace, listener)


def train(workspace: Workspace, params: Task, name: str, tracker: Tracker = _untracked) -> None:
    if name not in params.train:
        raise WhosthatError(f"params.yaml has no run `{name}`; it has {', '.join(params.train)}.")
    _run_job(workspace, params, tracker, name, params.train[name])


def refit(workspace: Workspace, params: Task, tracker: Tracker = _untracked) -> None:
    """Train the winning recipe again, on all but the images that rejection is fitted on."""
    selected = workspace.model("selected")
    checkpoint = verified_checkpoint(selected, winner := read_record(selected))
    rates = [scores.get("train/lr", 0) for scores in winner.history[: winner.selected_epoch]]
    following = Refit(rates, read_card(checkpoint), winner.digest, checkpoint)
    _run_job(workspace, params, tracker, f"{winner.name}-refit", winner.recipe, following)
