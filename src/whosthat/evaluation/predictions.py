"""One row for each test image. Every reported score is computed from this table."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from torch import nn

from whosthat.data.dataset import Dataset
from whosthat.models.inference import logit_batches

GUESSES = 5


def predict_tests(model: nn.Module, dataset: Dataset, temperature: float = 1) -> pd.DataFrame:
    rows = np.flatnonzero(dataset.images["split"] == "test")
    orders, confidences = [], []
    for logits in logit_batches(model, dataset, rows):
        orders.append(np.argsort(-logits, axis=1, kind="stable")[:, :GUESSES].copy())
        confidences.append(softmax(logits / temperature, axis=1).max(axis=1))
    own = ["group", "leaked"] if dataset.colour else ["side", "far", "nearest_iou"]
    guesses = np.array(dataset.labels, dtype=object)[np.concatenate(orders)]  # (images, GUESSES)
    table = dataset.images.iloc[rows][["id", "label", "tier", "split", *own]].reset_index(drop=True)
    return table.assign(
        **{f"guess_{place}": column for place, column in enumerate(guesses.T, start=1)},
        probability=np.concatenate(confidences),
    )
