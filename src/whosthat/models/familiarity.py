"""How near a picture lies to the training pictures, in the embedding of a model's encoder.

A classifier only ranks its classes, and so is sure of an insect among kinds of waste. The nearest
training picture tells them apart (Sun and others, 2022).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whosthat.data.dataset import Dataset
from whosthat.models.classifier import Head
from whosthat.models.inference import Run, logit_batches

# A frozen backbone is read at every block. These last features come from the deepest.
WIDTH = 1152
MOST_EXEMPLARS = 1024


def embedded(features: Tensor, reads_blocks: bool) -> Tensor:
    """Of any other encoder's features, such as a CNN's whole map, an even sample will do."""
    step = -(-int(features.shape[1]) // WIDTH)
    return functional.normalize(features[:, -WIDTH:] if reads_blocks else features[:, ::step])


def embeddings(run: Run, rows: np.ndarray) -> Tensor:
    batches = map(torch.from_numpy, logit_batches(run.model.encoder, run.dataset, rows))
    return torch.cat([embedded(features, run.reads_blocks) for features in batches])


def exemplar_rows(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """A sample in which a rare class keeps all of its pictures."""
    shuffled = dataset.images.iloc[np.random.default_rng(0).permutation(rows)]
    turns = shuffled.groupby("label").cumcount().sort_values(kind="stable")
    return np.sort(turns.index[: max(MOST_EXEMPLARS, 4 * len(dataset.labels))])


class Familiar(Head):
    """Shifts a head's logits, so that the best one is minus the cosine distance to training.

    That leaves the probabilities alone, and needs no second output.
    """

    exemplars: Tensor

    def __init__(self, head: Head, exemplars: Tensor, reads_blocks: bool) -> None:
        super().__init__()
        self.head, self.reads_blocks = head, reads_blocks
        self.register_buffer("exemplars", exemplars)

    def tables(self) -> dict[str, Tensor]:
        return self.head.tables() | {"exemplars": self.exemplars}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        own, exemplar = (
            self.head.outputs(features, images, tables),
            embedded(features, self.reads_blocks),
        )
        distance = 1 - (exemplar @ tables["exemplars"].T).amax(dim=1, keepdim=True)
        logits = own["logits"] - own["logits"].amax(dim=1, keepdim=True) - distance
        return own | {"logits": logits, "exemplar": exemplar}

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return self.outputs(features, images, self.tables())["logits"]
