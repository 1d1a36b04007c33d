"""Adding a species' vector at the user's tokens, in one layer."""

from dataclasses import dataclass

import numpy as np
import torch

from whosthat.errors import WhosthatError
from whosthat.vlm.branches import Branches, read
from whosthat.vlm.hooks import adding
from whosthat.vlm.model import Vlm
from whosthat.vlm.space import Vectors, unit

KINDS = ("raw", "standardised", "centred")


@dataclass(frozen=True)
class Push:
    kind: str
    layer: int
    strength: float

    def vectors(self, species: Vectors, rows: list[int]) -> np.ndarray:
        """Standardising changes the units, so that kind takes the centred vector's length."""
        if self.layer not in species.layers[1:]:
            raise WhosthatError(
                f"the model has layers 1 to {species.layers[-1]}, not {self.layer}."
            )
        raw = species.high[:, self.layer]
        centred = raw - raw.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        standardised = unit(species.placed(self.layer, "standardised")) * lengths
        kinds = dict(zip(KINDS, (raw, standardised, centred), strict=True))
        return self.strength * kinds[self.kind][rows]


def random_like(vectors: np.ndarray, seed: int) -> np.ndarray:
    directions = unit(np.random.default_rng(seed).standard_normal(vectors.shape, np.float32))
    return directions * np.linalg.norm(vectors, axis=1, keepdims=True)


def steered(vlm: Vlm, text: str, prefill: str, layer: int, vectors: np.ndarray) -> Branches:
    """One branch for each vector. The hook is gone before any answer is drawn."""
    inputs, own_tokens = vlm.text_prompt(text, prefill, len(vectors))
    with adding(vlm, layer, torch.tensor(vectors), own_tokens):
        return read(vlm, inputs)
