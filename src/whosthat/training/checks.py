"""Before training: are the gradients finite, and can the network memorise a few images?"""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError

IMAGES, MOST_STEPS = 32, 400


def _sample(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Distinct clean images of the first few classes, as in the pilot."""
    images = dataset.images.iloc[rows]
    distinct = images[images["tier"] == "clean"].drop_duplicates(dataset.distinct_by)
    return distinct.sort_values(["label", "id"]).groupby("label").head(5).index.to_numpy()[:IMAGES]


def check_learning(model: nn.Module, dataset: Dataset, rows: np.ndarray) -> dict[str, Any]:
    trial, rows = copy.deepcopy(model).train(), _sample(dataset, rows)
    device = next(trial.parameters()).device
    inputs = torch.from_numpy(dataset.inputs(rows)).to(device)
    targets = torch.from_numpy(dataset.targets[rows]).to(device)
    optimiser = torch.optim.Adam(trial.parameters(), lr=1e-3)
    for step in range(MOST_STEPS):
        try:
            logits = trial(inputs)
        except (RuntimeError, AssertionError) as error:
            raise WhosthatError(f"the model cannot take {dataset.side} pixels: {error}") from error
        optimiser.zero_grad()
        functional.cross_entropy(logits, targets).backward()
        for name, parameter in trial.named_parameters():
            if parameter.grad is not None and not parameter.grad.isfinite().all():
                raise WhosthatError(f"the gradient of `{name}` is not finite before training.")
        if (logits.argmax(dim=1) == targets).all():
            return {"finite_gradients": True, "memorised_images": len(rows), "steps": step}
        optimiser.step()
    raise WhosthatError(f"the model could not memorise {len(rows)} images in {MOST_STEPS} steps.")
