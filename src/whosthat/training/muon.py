"""Muon (Jordan and others, 2024): momentum, with each weight matrix's step made orthogonal.

PyTorch's own takes no convolutions, and insists on bfloat16, which older processors only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM, ITERATIONS = 0.9, 4
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315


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
