"""Every model is an encoder, which turns images into features, and a head, which scores them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from whosthat.config.data import Tier
from whosthat.config.training import Recipe
from whosthat.data.dataset import Dataset


def input_batches(dataset: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), dataset.batch):
        yield dataset.inputs(rows[start : start + dataset.batch])


@dataclass(frozen=True)
class Examples:
    """What a head is fitted on."""

    dataset: Dataset
    rows: np.ndarray
    recipe: Recipe
    tiers: dict[str, Tier]
    encode: Callable[[Tensor], Tensor]  # on the CPU, and without gradients

    @property
    def originals(self) -> np.ndarray:
        return self.rows[self.dataset.is_original[self.rows]]

    def features(self, rows: np.ndarray) -> Iterator[Tensor]:
        return map(self.encode, map(torch.from_numpy, input_batches(self.dataset, rows)))

    def targets(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.dataset.targets[rows])


class Head(nn.Module):
    """`forward(features, images)` gives logits. The other methods suit a head that only does so."""

    def fit(self, examples: Examples) -> None:
        """Learn what needs no gradients. Gradient descent, if there is any, starts from here."""

    def variants(self, features: Tensor, images: Tensor) -> dict[str, Tensor]:
        """Logits, by what follows the run's name on the leaderboard."""
        return {"": self(features, images)}

    def tables(self) -> dict[str, Tensor]:
        """If new classes can be enrolled: the tensors that then gain rows."""
        return {}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """`logits` from such tables, and then what their new rows are made of."""
        return {"logits": self(features, images)}


class LinearHead(Head, nn.Linear):
    def forward(self, features: Tensor, images: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(features)


class Classifier(nn.Module):
    def __init__(self, encoder: nn.Module, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images), images)

    def variants(self, images: Tensor) -> dict[str, Tensor]:
        return self.head.variants(self.encoder(images), images)
