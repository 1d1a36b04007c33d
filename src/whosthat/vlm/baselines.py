"""Vectors that need no language model: raw pixels, and DINOv2 with a layer for each block."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from whosthat.imaging.preprocess import to_input
from whosthat.models.dinov2 import DEPTH, Dinov2

PIXEL_SIDE, DINOV2_SIDE, BATCH = 32, 112, 8


def _pixels(pictures: np.ndarray) -> np.ndarray:
    return to_input(pictures).reshape(len(pictures), 1, -1)


@torch.inference_mode()
def _summaries(model: Dinov2, pictures: np.ndarray) -> np.ndarray:
    batches = torch.from_numpy(to_input(pictures)).split(BATCH)
    found = torch.cat([model.activations(batch) for batch in batches])
    return found.reshape(len(pictures), DEPTH, -1).numpy()


def baselines() -> dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]]:
    """The side of the pictures that each takes, and what makes vectors of them."""
    dinov2 = Dinov2(1, DINOV2_SIDE).eval()
    dinov2.load_pretrained()
    return {"pixels": (PIXEL_SIDE, _pixels), "dinov2": (DINOV2_SIDE, partial(_summaries, dinov2))}
