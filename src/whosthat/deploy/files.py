"""A run's float32 and 8-bit files. `release` and `benchmark` both need the winner's."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from whosthat.cache import FeatureCache, content_key
from whosthat.deploy.export import export_run, require_agreement
from whosthat.deploy.quantise import quantise
from whosthat.fingerprint import fingerprint
from whosthat.models.inference import Run
from whosthat.workspace import Workspace


class RunFiles:
    def __init__(self, workspace: Workspace, run: Run, tolerance: float, float32: Path) -> None:
        self.run, self.float32, self._tolerance, self._cache = run, float32, tolerance, None
        # A refit is never timed, and a user's own classes are released with another head.
        if any(run.card.numbers) and not run.record.refit:
            setting = tolerance, torch.get_num_threads(), fingerprint(__name__)
            self._cache = FeatureCache(workspace.features, run.record.digest, *setting)

    def _once(self, kind: str, target: Path, make: Callable[[], Any]) -> Any:
        if self._cache and (entry := self._cache.get(content_key(kind))):
            entry["file"].tofile(target)
            return json.loads(entry["facts"].item())
        facts = make()
        if self._cache:
            entry = {"file": np.fromfile(target, np.uint8), "facts": np.array(json.dumps(facts))}
            self._cache.put(content_key(kind), entry)
        return facts

    def write_float32(self) -> dict[str, Any]:
        """Returns how closely the file agrees with PyTorch."""
        run = self.run

        def export() -> dict[str, Any]:
            export_run(run, self.float32)
            return require_agreement(run.model, self.float32, run.dataset, self._tolerance)

        return self._once("float32", self.float32, export)

    def write_int8(self, target: Path) -> None:
        """From the float32 file."""
        self._once("int8", target, lambda: quantise(self.float32, target, self.run))
