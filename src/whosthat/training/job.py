"""Everything that decides a run's weights."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from whosthat.config.data import Tier
from whosthat.config.training import Recipe
from whosthat.data.dataset import Dataset
from whosthat.records.files import digest_of, sha256_of
from whosthat.training.hardware import Hardware

CODE = (
    "training/*.py",
    "models/*.py",
    "imaging/noise.py",
    "imaging/preprocess.py",
    "data/dataset.py",
    "data/*_set.py",
    "metrics.py",
)


@dataclass(frozen=True)
class Refit:
    """A refit trains on every image, so it has nothing to validate on. It follows its run."""

    rates: list[float]  # at the end of each epoch, up to the selected one
    temperature: float
    blend: list[list[float]] | None = None


@dataclass(frozen=True)
class Job:
    name: str
    recipe: Recipe
    dataset: Dataset
    tiers: dict[str, Tier]
    hardware: Hardware
    refit: Refit | None = None

    @property
    def is_refit(self) -> bool:
        return self.refit is not None

    @cached_property
    def rows(self) -> np.ndarray:
        return self.dataset.training_rows(self.recipe.extra_tiers, self.is_refit)

    @cached_property
    def _setting(self) -> list[object]:
        package = Path(__file__).parents[1]
        code = [sha256_of(file) for pattern in CODE for file in sorted(package.glob(pattern))]
        machine = [torch.__version__, torch.get_num_threads(), str(self.hardware.half)]
        return [self.dataset.digest, code, machine]

    @cached_property
    def fingerprint(self) -> str:
        tiers = {name: tier.model_dump() for name, tier in self.tiers.items()}
        recipe = self.recipe.model_dump_json()
        return digest_of([self.name, recipe, repr(self.refit), tiers, *self._setting])

    @property
    def encoding(self) -> str:
        """The part of the fingerprint that decides a frozen network's activations."""
        keys = {"model", "size", "trim", "tune_blocks", "pretrained"}
        keys |= set() if self.recipe.pretrained else {"seed"}
        return digest_of([self.recipe.model_dump(include=keys), *self._setting])
