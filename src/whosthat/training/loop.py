"""The training loop, and the check that a network can learn before it starts."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from whosthat.config.data import Tier
from whosthat.config.training import Recipe, is_backbone
from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.hardware import Hardware
from whosthat.models.backbone import Backbone
from whosthat.models.checkpoint import ModelCard, weights_of
from whosthat.models.classifier import Classifier
from whosthat.models.encoding import in_precision
from whosthat.models.inference import validate
from whosthat.records import History
from whosthat.system import track
from whosthat.training import optim
from whosthat.training.batches import OUTLIER, Batches
from whosthat.training.resume import Progress, ResumeFile

IMAGES, MOST_STEPS = 32, 400
CONTINUED_RATE = 0.4  # share of the peak rates; at the whole, a short refit would undo its run
Listener = Callable[[History], None]


def _sample(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Distinct clean images of the first few classes, as in the pilot."""
    images = dataset.images.iloc[rows]
    distinct = images[images["role"] == "original"].drop_duplicates("group")
    return distinct.sort_values(["label", "id"]).groupby("label").head(5).index.to_numpy()[:IMAGES]


def check_learning(model: nn.Module, dataset: Dataset, rows: np.ndarray) -> dict[str, Any]:
    trial, rows = copy.deepcopy(model).train(), _sample(dataset, rows)
    device = next(trial.parameters()).device
    inputs = torch.from_numpy(dataset.inputs(rows)).to(device)
    targets = torch.from_numpy(dataset.targets[rows]).to(device)
    optimiser = torch.optim.Adam(trial.parameters(), lr=1e-3)
    for step in range(MOST_STEPS):
        try:
            logits = trial(inputs)
        except (RuntimeError, AssertionError) as error:
            raise WhosthatError(
                f"the model cannot take {dataset.image_size} pixels: {error}"
            ) from error
        optimiser.zero_grad()
        functional.cross_entropy(logits, targets).backward()
        for name, parameter in trial.named_parameters():
            if parameter.grad is not None and not parameter.grad.isfinite().all():
                raise WhosthatError(f"the gradient of `{name}` is not finite before training.")
        if (logits.argmax(dim=1) == targets).all():
            return {"finite_gradients": True, "memorised_images": len(rows), "steps": step}
        optimiser.step()
    raise WhosthatError(f"the model could not memorise {len(rows)} images in {MOST_STEPS} steps.")


def training_loss(logits: torch.Tensor, targets: torch.Tensor, smoothing: float) -> torch.Tensor:
    """Outlier exposure (Hendrycks and others, 2019): an outlier's target is all classes alike."""
    is_outlier = targets == OUTLIER
    known = functional.cross_entropy(
        logits, targets, ignore_index=OUTLIER, label_smoothing=smoothing
    )
    if not is_outlier.any():
        return known
    uniform = -logits.float().log_softmax(dim=1).mean(dim=1) - math.log(logits.shape[1])
    return known + (uniform * is_outlier).mean()


@dataclass(frozen=True)
class Refit:
    """A refit trains on the withheld images too, and so chooses nothing. It follows its run."""

    rates: list[float]  # at the end of each epoch, up to the selected one
    card: ModelCard
    record: str  # the digest of its run's
    checkpoint: Path = field(repr=False)


@dataclass(frozen=True)
class Job:
    """Everything that decides a run's weights, but the code."""

    name: str
    recipe: Recipe
    dataset: Dataset
    tiers: dict[str, Tier]
    hardware: Hardware
    refit: Refit | None = None

    @property
    def continues(self) -> bool:
        """Whether it is a refit that starts from its run's weights."""
        return bool(self.refit and self.recipe.refit_epochs)

    @property
    def epochs(self) -> int:
        """The length of its schedule."""
        return (self.refit and self.recipe.refit_epochs) or self.recipe.epochs

    def predicting(self, model: Classifier) -> Classifier:
        """A frozen encoder has its precision already, behind the cache."""
        if self.recipe.frozen:
            return model
        return Classifier(in_precision(model.encoder, self.recipe), model.head)

    def validate(self, model: Classifier) -> dict[str, float]:
        names = self.recipe.validate_on
        return {} if self.refit else validate(self.predicting(model), self.dataset, names)

    @cached_property
    def rows(self) -> np.ndarray:
        recipe = self.recipe
        return self.dataset.training_rows(recipe.stored_noise, recipe.extra, bool(self.refit))


class Trainer:
    def __init__(self, job: Job, model: Classifier, resume_path: Path) -> None:
        self.job, self.model, recipe = job, model, job.recipe
        optim.fix_weights(model, recipe.fixed)
        self.batches = Batches(job.dataset, job.rows, recipe, job.tiers)
        self.peak_rates = optim.optimisers(model, recipe, job.hardware.half)
        self.scaler = torch.amp.GradScaler(
            job.hardware.device.type, enabled=job.hardware.half == torch.float16
        )
        self.resume_file = ResumeFile(resume_path, model, list(self.peak_rates), self.scaler)

    def fit(self, listener: Listener) -> Progress:
        job, progress = self.job, self._start()
        if job.hardware.leads:
            listener(progress.history)
        network: nn.Module = self.model
        if job.recipe.processes > 1:
            # Only the first process's buffers are ever read, and sending a lone one fails.
            network = DistributedDataParallel(
                network,
                forward_sync_buffers=False,
                # A library's network may have parts that its pooled output does not use.
                find_unused_parameters=is_backbone(job.recipe.model) and not job.recipe.frozen,
            )
        first = len(progress.history) + 1
        last = len(job.refit.rates) if job.refit and not job.continues else job.epochs
        started = time.monotonic()
        for epoch in range(first, last + 1):
            history = self._leaders_history(progress)
            if not job.refit and optim.out_of_patience(history, job.recipe):
                break
            scores = self._train_epoch(network, epoch, history)
            if job.hardware.leads:
                self._finish_epoch(progress, epoch, scores)
                left = (time.monotonic() - started) / (epoch - first + 1) * (last - epoch)
                self._announce(progress.history[-1], last, left)
                listener(progress.history)
        return progress

    def _start(self) -> Progress:
        job = self.job
        if job.recipe.processes > 1:
            distributed.barrier()  # until the first process holds the run's lock
        if progress := self.resume_file.restore():
            if job.hardware.leads:
                print(f"{job.name}: resuming after epoch {len(progress.history)}", flush=True)
            return progress
        if job.continues or not job.hardware.leads:
            return Progress()
        return Progress(checks=check_learning(self.model, job.dataset, job.rows))

    def _leaders_history(self, progress: Progress) -> History:
        """Only the first process validates, but all must slow down and stop together."""
        parcel = [progress.history]
        if self.job.recipe.processes > 1:
            distributed.broadcast_object_list(parcel)
        return parcel[0]

    def _rate(self, step: int, history: History) -> float:
        recipe, steps = self.job.recipe, self.batches.steps
        if recipe.lr_patience is None:
            peak = recipe.lr * (CONTINUED_RATE if self.job.continues else 1)
            return peak * optim.cosine(step, self.job.epochs * steps, recipe.warmup)
        if self.job.refit:
            return self.job.refit.rates[step // steps]
        return recipe.lr * optim.plateau(history, recipe, recipe.lr_patience)

    def _train_epoch(self, network: nn.Module, epoch: int, history: History) -> dict[str, float]:
        recipe, hardware, steps = self.job.recipe, self.job.hardware, self.batches.steps
        seeds = np.random.SeedSequence([recipe.seed, epoch, hardware.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))  # for dropout
        batches = self.batches.epoch(epoch, hardware.rank)
        if hardware.leads:
            batches = track(batches, steps, f"{self.job.name} epoch {epoch}")
        network.train()
        is_early = epoch <= recipe.early_epochs and not self.job.continues
        for backbone in (part for part in network.modules() if isinstance(part, Backbone)):
            backbone.early_size = recipe.early_size if is_early else None
        totals = torch.zeros(2, device=hardware.device)
        for step, batch in enumerate(batches, start=(epoch - 1) * steps):
            lr = self._rate(step, history)
            inputs, targets = (torch.from_numpy(part).to(hardware.device) for part in batch)
            totals += self._step(network, inputs, targets, lr)
        if recipe.processes > 1:
            distributed.all_reduce(totals)
        loss, top1 = (totals / steps / recipe.processes).tolist()
        return {"epoch": epoch, "train/loss": loss, "train/top1": top1, "train/lr": lr}

    def _step(
        self, network: nn.Module, inputs: torch.Tensor, targets: torch.Tensor, lr: float
    ) -> torch.Tensor:
        recipe = self.job.recipe
        with self.job.hardware.autocast():
            logits = network(inputs)
            loss = training_loss(logits, targets, recipe.label_smoothing)
        self.model.zero_grad()
        self.scaler.scale(loss).backward()
        if recipe.clip_gradients:
            for optimiser in self.peak_rates:
                self.scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(self.model.parameters(), recipe.clip_gradients)
        for optimiser, peak in self.peak_rates.items():
            optimiser.param_groups[0]["lr"] = lr * (peak / recipe.lr)
            self.scaler.step(optimiser)
        self.scaler.update()
        top1 = (logits.argmax(dim=1) == targets).sum() / (targets != OUTLIER).sum()
        return torch.stack([loss.detach(), top1])

    def _finish_epoch(self, progress: Progress, epoch: int, scores: dict[str, float]) -> None:
        job, history = self.job, progress.history
        if not math.isfinite(scores["train/loss"]):
            raise WhosthatError(f"{job.name} diverged in epoch {epoch}. Try a lower `lr`.")
        scores |= job.validate(self.model)
        if (
            job.refit
            or all(  # an early epoch has another size, so any later one replaces it
                optim.selection_score(scores, job.recipe) > optim.selection_score(e, job.recipe)
                for e in history[job.recipe.early_epochs :]
            )
        ):
            progress.selected_epoch, progress.selected_weights = epoch, weights_of(self.model)
        history.append(scores)
        self.resume_file.save(progress)

    def _announce(self, scores: dict[str, float], epochs: int, seconds_left: float) -> None:
        parts = [f"{self.job.name}: epoch {scores['epoch']}/{epochs}"]
        parts.append(f"loss {scores['train/loss']:.3f}")
        parts += [f"{k.split('/')[1]} {v:.1%}" for k, v in scores.items() if "macro_top1" in k]
        print(*parts, f"{timedelta(seconds=round(seconds_left))} left", sep="  ", flush=True)
