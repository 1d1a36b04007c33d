"""The training loop."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from whosthat.errors import WhosthatError
from whosthat.models.checkpoint import weights_of
from whosthat.progress import track
from whosthat.training import schedule
from whosthat.training.batches import Batches
from whosthat.training.checks import check_learning
from whosthat.training.job import Job
from whosthat.training.muon import Muon, inner_matrices
from whosthat.training.resume import Progress, ResumeFile
from whosthat.training.selection import merit, validate

HistoryListener = Callable[[list[dict[str, float]]], None]


def _optimisers(job: Job, model: nn.Module) -> dict[torch.optim.Optimizer, float]:
    """Each with its peak rate."""
    recipe = job.recipe
    matrices = inner_matrices(model) if recipe.muon_lr else []
    rest = [weights for weights in model.parameters() if all(weights is not m for m in matrices)]
    adam = torch.optim.AdamW(rest, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
    if not (recipe.muon_lr and matrices):
        return {adam: recipe.lr}
    precision = torch.bfloat16 if job.hardware.half == torch.bfloat16 else torch.float32
    return {adam: recipe.lr, Muon(matrices, recipe.muon_decay, precision): recipe.muon_lr}


class Trainer:
    def __init__(self, job: Job, model: nn.Module, resume_path: Path) -> None:
        self.job, self.model, recipe = job, model, job.recipe
        self.batches = Batches(job.dataset, job.rows, recipe, job.tiers)
        self.peak_rates = _optimisers(job, model)
        self.scaler = torch.amp.GradScaler(
            job.hardware.device.type, enabled=job.hardware.half == torch.float16
        )
        self.resume_file = ResumeFile(resume_path, model, list(self.peak_rates), self.scaler)

    def fit(self, listener: HistoryListener) -> Progress:
        job, progress = self.job, self._start()
        network = self.model
        if job.recipe.processes > 1:
            # Only the first process's buffers are ever read, and sending a lone one fails.
            network = DistributedDataParallel(network, forward_sync_buffers=False)
        first, last = (
            len(progress.history) + 1,
            len(job.refit.rates) if job.refit else job.recipe.epochs,
        )
        started = time.monotonic()
        for epoch in range(first, last + 1):
            history = self._leaders_history(progress)
            if not job.refit and schedule.out_of_patience(history, job.recipe):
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
        if not job.hardware.leads:
            return Progress()
        return Progress(checks=check_learning(self.model, job.dataset, job.rows))

    def _leaders_history(self, progress: Progress) -> schedule.History:
        """Only the first process validates, but all must slow down and stop together."""
        parcel = [progress.history]
        if self.job.recipe.processes > 1:
            distributed.broadcast_object_list(parcel)
        return parcel[0]

    def _rate(self, step: int, history: schedule.History) -> float:
        recipe, steps = self.job.recipe, self.batches.steps
        if recipe.lr_patience is None:
            return recipe.lr * schedule.cosine(step, recipe.epochs * steps, recipe.warmup)
        if self.job.refit:
            return self.job.refit.rates[step // steps]
        return recipe.lr * schedule.plateau(history, recipe, recipe.lr_patience)

    def _train_epoch(
        self, network: nn.Module, epoch: int, history: schedule.History
    ) -> dict[str, float]:
        recipe, hardware, steps = self.job.recipe, self.job.hardware, self.batches.steps
        seeds = np.random.SeedSequence([recipe.seed, epoch, hardware.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))  # for dropout
        batches = self.batches.epoch(epoch, hardware.rank)
        if hardware.leads:
            batches = track(batches, steps, f"{self.job.name} epoch {epoch}")
        network.train()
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
            loss = functional.cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing)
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
        return torch.stack([loss.detach(), (logits.argmax(dim=1) == targets).float().mean()])

    def _finish_epoch(self, progress: Progress, epoch: int, scores: dict[str, float]) -> None:
        job, history = self.job, progress.history
        if not job.is_refit:
            scores |= validate(self.model, job.dataset, job.recipe.validate_on)
        if not all(map(math.isfinite, scores.values())):
            raise WhosthatError(f"{job.name} diverged in epoch {epoch}. Try a lower `lr`.")
        if job.is_refit or all(merit(scores, job.recipe) > merit(e, job.recipe) for e in history):
            progress.selected_epoch, progress.selected_weights = epoch, weights_of(self.model)
        history.append(scores)
        self.resume_file.save(progress)

    def _announce(self, scores: dict[str, float], epochs: int, seconds_left: float) -> None:
        parts = [f"{self.job.name}: epoch {scores['epoch']}/{epochs}"]
        parts.append(f"loss {scores['train/loss']:.3f}")
        parts += [f"{k.split('/')[1]} {v:.1%}" for k, v in scores.items() if "macro_top1" in k]
        print(*parts, f"{timedelta(seconds=round(seconds_left))} left", sep="  ", flush=True)
