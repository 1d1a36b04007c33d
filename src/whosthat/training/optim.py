"""Optimisers, the learning rate, and when to stop.

The last two follow from the history, and so survive a kill.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError
from whosthat.models.classifier import Classifier
from whosthat.records import History

MOMENTUM, ITERATIONS = 0.9, 4
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
PLATEAU_FACTOR = 0.2


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton–Schulz iteration: every singular value moves close to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        higher = torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrix = torch.addmm(matrix, higher, matrix, beta=LINEAR)
    return matrix


def inner_matrices(model: nn.Module) -> list[nn.Parameter]:
    """Those between the first layer and the last, which both do better with AdamW."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    return [layer.get_parameter("weight") for layer in layers[1:-1]]


class Muon(torch.optim.Optimizer):
    """Jordan and others, 2024: momentum, with each weight matrix's step made orthogonal.

    PyTorch's own takes no convolutions, and insists on bfloat16, which older processors emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], decay: float, precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0})
        self.decay, self.precision = decay, precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weights in (weights for weights in group["params"] if weights.grad is not None):
            if not (state := self.state[weights]):
                state["momentum"] = torch.zeros_like(weights)
            momentum = state["momentum"].lerp_(weights.grad, 1 - MOMENTUM)
            ahead = weights.grad.lerp(momentum, MOMENTUM).to(self.precision)
            # With channels last, this order of axes flattens without a copy.
            step = orthogonalised(ahead.movedim(1, -1).flatten(1))
            weights.mul_(1 - group["lr"] * self.decay)
            weights.movedim(1, -1).sub_(
                step.unflatten(1, ahead.movedim(1, -1).shape[1:]), alpha=group["lr"]
            )


def optimisers(
    model: Classifier, recipe: Recipe, half: torch.dtype | None
) -> dict[torch.optim.Optimizer, float]:
    """Each with its peak rate."""
    matrices = [m for m in inner_matrices(model) if m.requires_grad] if recipe.muon_lr else []
    head = list(model.head.parameters()) if recipe.head_lr else []
    taken = {*map(id, matrices + head)}
    rest = [weights for weights in model.parameters() if id(weights) not in taken]
    adam = partial(torch.optim.AdamW, lr=recipe.lr, weight_decay=recipe.weight_decay, fused=True)
    rates: dict[torch.optim.Optimizer, float] = {adam(rest): recipe.lr}
    if recipe.head_lr and head:
        rates[adam(head)] = recipe.head_lr
    if recipe.muon_lr and matrices:
        precision = torch.bfloat16 if half == torch.bfloat16 else torch.float32
        rates[Muon(matrices, recipe.muon_decay, precision)] = recipe.muon_lr
    return rates


def fix_weights(model: nn.Module, parts: list[str]) -> None:
    for part in parts:
        if not (found := [weights for name, weights in model.named_parameters() if part in name]):
            raise WhosthatError(f"`fixed`: no weights have `{part}` in their name.")
        for weights in found:
            weights.requires_grad = False


def selection_score(scores: dict[str, float], recipe: Recipe) -> float:
    """Higher is better."""
    if recipe.keep == "highest-accuracy":
        return sum(scores[f"val/{name}/macro_top1"] for name in recipe.deciding_sets)
    return -sum(scores[f"val/{name}/loss"] for name in recipe.deciding_sets)


def cosine(step: int, steps: int, warmup: float) -> float:
    """Share of the peak learning rate: a linear rise, then half a cosine."""
    rising = round(steps * warmup)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def epochs_without_gain(history: History, recipe: Recipe) -> list[int]:
    """After each epoch, how long ago the best one was. Those at the early size do not count."""
    best, waits = -math.inf, [0] * len(history[: recipe.early_epochs])
    for scores in history[recipe.early_epochs :]:
        waits.append(0 if selection_score(scores, recipe) > best else waits[-1] + 1)
        best = max(best, selection_score(scores, recipe))
    return waits


def plateau(history: History, recipe: Recipe, patience: int) -> float:
    """Share of the first learning rate: it falls whenever `patience` more epochs bring no gain."""
    waits = epochs_without_gain(history, recipe)
    return PLATEAU_FACTOR ** sum(wait > 0 and wait % patience == 0 for wait in waits)


def out_of_patience(history: History, recipe: Recipe) -> bool:
    waits = epochs_without_gain(history, recipe)
    return bool(recipe.patience and waits and waits[-1] >= recipe.patience)
