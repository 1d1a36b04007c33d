"""One row for each test image. Every reported score is computed from this table."""

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch import Tensor, nn

from whosthat.data.dataset import Dataset
from whosthat.models.assisted import Assisted, blended, clarity_of
from whosthat.models.inference import logit_batches

GUESSES = 5


class _Answers(nn.Module):
    """A model's logits and, if templates re-rank them, its network's own, from one pass."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        model = self.model
        if not (isinstance(model, Assisted) and model.matcher):
            return model(images)[None]
        opinions = model.opinions(images, model.embed(images), model.tables())
        return torch.stack([blended(opinions, clarity_of(images), model.blend), opinions[0]])


def predict_tests(model: nn.Module, dataset: Dataset, temperature: float) -> list[pd.DataFrame]:
    """The model's table and, if templates re-rank its guesses, one for the network alone."""
    rows = np.flatnonzero(dataset.images["split"] == "test")
    orders, confidences = [], []
    for logits in logit_batches(_Answers(model), dataset, rows):  # (tables, batch, classes)
        orders.append(np.argsort(-logits, axis=-1, kind="stable")[..., :GUESSES].copy())
        confidences.append(softmax(logits / temperature, axis=-1).max(axis=-1))
    own = ["group", "leaked"] if dataset.colour else ["side", "far", "nearest_iou"]
    guesses = np.array(dataset.labels, dtype=object)[np.concatenate(orders, axis=1)]
    table = dataset.images.iloc[rows][["id", "label", "tier", "split", *own]].reset_index(drop=True)
    return [
        table.assign(
            **{f"guess_{place}": column for place, column in enumerate(names.T, start=1)},
            probability=probability,
        )
        for names, probability in zip(guesses, np.concatenate(confidences, axis=1), strict=True)
    ]
