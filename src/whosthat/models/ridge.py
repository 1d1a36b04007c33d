"""The head of a frozen backbone."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.models.classifier import Examples, Head

LOGIT_SCALE = 12  # regression aims at 0 and 1; this makes logits of them
NEW_LOGIT = 2 * LOGIT_SCALE  # of an enrolled picture; others of its class reach about half
ROWS_AT_ONCE = 2048


class RidgeHead(Head):
    """Fitted in closed form. Tuning starts from it, and so spoils less."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.dropout, self.linear = nn.Dropout(0.5), nn.Linear(width, classes, bias=False)

    def tables(self) -> dict[str, Tensor]:
        return {"prototypes": self.linear.weight}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        inputs = (features - self.centre) / self.spread
        prototype = NEW_LOGIT * inputs / inputs.square().sum(dim=1, keepdim=True)
        logits = functional.linear(self.dropout(inputs), tables["prototypes"])
        return {"logits": logits, "prototype": prototype}

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return self.outputs(features, images, self.tables())["logits"]

    @torch.no_grad()
    def fit(self, examples: Examples) -> None:
        (classes, width), count = self.linear.weight.shape, len(examples.rows)
        pieces = np.array_split(examples.rows, count // ROWS_AT_ONCE + 1)
        centre, square = torch.zeros(2, width, dtype=torch.float64)
        for piece in pieces:
            values = torch.cat([*examples.features(piece)]).double()
            centre, square = centre + values.sum(0) / count, square + (values**2).sum(0) / count
        spread = ((square - centre**2).clamp(min=0).sqrt() + 1e-3).float()

        def standardised() -> Iterator[tuple[Tensor, Tensor]]:
            for piece in pieces:
                inputs = (torch.cat([*examples.features(piece)]) - centre.float()) / spread
                yield inputs, functional.one_hot(examples.targets(piece), classes).float()

        def solve(gram: Tensor, right: Tensor) -> Tensor:
            gram.diagonal().add_(examples.recipe.ridge * width)
            return torch.cholesky_solve(right, torch.linalg.cholesky(gram))

        if count < width:  # solve the smaller of two equivalent systems
            inputs, wanted = map(torch.cat, zip(*standardised(), strict=True))
            weights = inputs.T @ solve(inputs @ inputs.T, wanted)
        else:
            gram, right = torch.zeros(width, width), torch.zeros(width, classes)
            for inputs, wanted in standardised():
                gram.addmm_(inputs.T, inputs)
                right.addmm_(inputs.T, wanted)
            weights = solve(gram, right)
        self.centre.copy_(centre)
        self.spread.copy_(spread)
        self.linear.weight.copy_(LOGIT_SCALE * weights.T)
