"""What a killed run needs to go on from its last finished epoch."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from whosthat.models.checkpoint import weights_of
from whosthat.storage import atomic_write

CHECKSUM_BYTES = 32


@dataclass
class Progress:
    checks: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    selected_epoch: int = 0
    selected_weights: dict[str, Tensor] = field(default_factory=dict)


@dataclass
class ResumeFile:
    """Named after the run and its fingerprint, so other parameters, data or code never find it."""

    path: Path
    model: nn.Module
    optimisers: list[torch.optim.Optimizer]
    scaler: torch.amp.GradScaler

    def _states(self) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
        names = {weights: name for name, weights in self.model.named_parameters()}
        for optimiser in self.optimisers:
            for weights in optimiser.param_groups[0]["params"]:
                yield f"optimiser:{names[weights]}", weights, optimiser.state[weights]

    def save(self, progress: Progress) -> None:
        parts = {"model": weights_of(self.model)}
        if progress.selected_epoch < len(progress.history):  # else they are the model's
            parts["selected"] = progress.selected_weights
        parts |= {name: state for name, _, state in self._states()}
        tensors = {
            f"{part}/{name}": tensor.cpu().contiguous()
            for part, members in parts.items()
            for name, tensor in members.items()
        }
        facts = [
            progress.checks,
            progress.history,
            progress.selected_epoch,
            self.scaler.state_dict(),
        ]
        tensors["facts/json"] = torch.tensor(list(json.dumps(facts).encode()), dtype=torch.uint8)
        payload = save(tensors)
        with atomic_write(self.path) as (draft,), draft.open("wb") as stream:
            stream.writelines([hashlib.sha256(payload).digest(), payload])

    def restore(self) -> Progress | None:
        content = self.path.read_bytes() if self.path.exists() else b""
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load(payload).items():
            part, name = key.split("/", 1)
            parts.setdefault(part, {})[name] = tensor
        checks, history, selected_epoch, scaler = json.loads(
            parts["facts"]["json"].numpy().tobytes()
        )
        self.model.load_state_dict(parts["model"])
        self.scaler.load_state_dict(scaler)
        for name, parameter, state in self._states():
            for key, tensor in parts.get(name, {}).items():
                # The fused optimiser walks raw memory: moments must be laid out like the weights.
                blank = (
                    tensor.to(parameter.device) if key == "step" else torch.empty_like(parameter)
                )
                state[key] = blank.copy_(tensor)
        return Progress(checks, history, selected_epoch, parts.get("selected", parts["model"]))
