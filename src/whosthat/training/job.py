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
    "metrics.py",
)


@dataclass(frozen=True)
class Job:
    name: str
    recipe: Recipe
    dataset: Dataset
    tiers: dict[str, Tier]
    hardware: Hardware
    # A refit trains on every outline, so it has nothing to validate on. It stops at this epoch.
    refit_epochs: int | None = None

    @property
    def is_refit(self) -> bool:
        return self.refit_epochs is not None

    @cached_property
    def rows(self) -> np.ndarray:
        return self.dataset.training_rows(self.recipe.stored_noise, all_outlines=self.is_refit)

    @cached_property
    def fingerprint(self) -> str:
        package = Path(__file__).parents[1]
        code = [sha256_of(file) for pattern in CODE for file in sorted(package.glob(pattern))]
        tiers = {name: self.tiers[name].model_dump() for name in self.recipe.augment.noise}
        machine = [torch.__version__, torch.get_num_threads(), str(self.hardware.half)]
        recipe = self.recipe.model_dump_json()
        return digest_of(
            [self.name, recipe, self.refit_epochs, tiers, self.dataset.digest, code, machine]
        )
