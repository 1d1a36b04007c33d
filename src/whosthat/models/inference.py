"""A model's logits for rows of a data set."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import nn

from whosthat.data.dataset import Dataset

Predictor = Callable[[np.ndarray], np.ndarray]  # inputs to logits, under any runtime


def input_batches(dataset: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), dataset.batch):
        yield dataset.inputs(rows[start : start + dataset.batch])


def top_guesses(predict: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([predict(batch).argmax(axis=1) for batch in input_batches(dataset, rows)])


@torch.inference_mode()
def logits_of(model: nn.Module, inputs: np.ndarray) -> np.ndarray:
    device = next(iter([*model.parameters(), *model.buffers()])).device
    return model.eval()(torch.from_numpy(inputs).to(device)).float().cpu().numpy()


def logit_batches(model: nn.Module, dataset: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (logits_of(model, inputs) for inputs in input_batches(dataset, rows))
