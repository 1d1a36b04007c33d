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
    def __init__(self, workspace: Workspace, run: Run, tolerance: float) -> None:
        self._run, self._tolerance = run, tolerance
        setting = tolerance, torch.get_num_threads(), fingerprint(__name__)
        self._cache = FeatureCache(workspace.features, run.record.digest, *setting)
        # A refit is never timed, and a user's own classes are released with another head.
        self._is_shared = any(run.card.numbers) and not run.record.refit

    def _once(self, kind: str, target: Path, make: Callable[[], Any]) -> Any:
        if entry := self._cache.get(content_key(kind)):
            entry["file"].tofile(target)
            return json.loads(entry["facts"].item())
        facts = make()
        if self._is_shared:
            entry = {"file": np.fromfile(target, np.uint8), "facts": np.array(json.dumps(facts))}
            self._cache.put(content_key(kind), entry)
        return facts

    def float32(self, target: Path) -> dict[str, Any]:
        """Returns how closely it agrees with PyTorch."""

        def export() -> dict[str, Any]:
            export_run(self._run, target)
            return require_agreement(self._run.model, target, self._run.dataset, self._tolerance)

        return self._once("float32", target, export)

    def int8(self, float32: Path, target: Path) -> None:
        self._once("int8", target, lambda: quantise(float32, target, self._run))
