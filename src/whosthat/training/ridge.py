"""The head of a frozen network, in closed form. Tuning starts from it, and so spoils less."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whosthat.models.dinov2 import Head

LOGIT_SCALE = 12  # regression aims at 0 and 1; this makes logits of them
ROWS_AT_ONCE = 2048


@torch.no_grad()
def fit_head(
    head: Head,
    features: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    targets: np.ndarray,
    ridge: float,
) -> None:
    classes, width = head.linear.weight.shape
    pieces = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
    centre, square = torch.zeros(2, width, dtype=torch.float64)
    for piece in pieces:
        values = torch.from_numpy(features(piece)).double()
        centre, square = centre + values.sum(0) / len(rows), square + (values**2).sum(0) / len(rows)
    spread = ((square - centre**2).clamp(min=0).sqrt() + 1e-3).float()

    def examples() -> Iterator[tuple[Tensor, Tensor]]:
        for piece in pieces:
            standard = (torch.from_numpy(features(piece)) - centre.float()) / spread
            yield standard, functional.one_hot(torch.from_numpy(targets[piece]), classes).float()

    def solve(gram: Tensor, right: Tensor) -> Tensor:
        gram.diagonal().add_(ridge * width)
        return torch.cholesky_solve(right, torch.linalg.cholesky(gram))

    if len(rows) < width:  # solve the smaller of two equivalent systems
        inputs, wanted = map(torch.cat, zip(*examples(), strict=True))
        weights = inputs.T @ solve(inputs @ inputs.T, wanted)
    else:
        gram, right = torch.zeros(width, width), torch.zeros(width, classes)
        for inputs, wanted in examples():
            gram.addmm_(inputs.T, inputs)
            right.addmm_(inputs.T, wanted)
        weights = solve(gram, right)
    head.centre.copy_(centre)
    head.spread.copy_(spread)
    head.linear.weight.copy_(LOGIT_SCALE * weights.T)
