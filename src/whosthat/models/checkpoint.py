"""Checkpoints are safetensors files: numbers and a JSON header, so loading one runs no code."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from whosthat.errors import WhosthatError
from whosthat.models.assisted import NEUTRAL, Assisted, Blend
from whosthat.models.catalogue import build_model
from whosthat.models.matcher import Matcher
from whosthat.models.scout import Scout
from whosthat.records.files import check_stamp, stamp


@dataclass(frozen=True)
class ModelCard:
    model: str
    side: int
    labels: list[str]
    numbers: list[int | None]
    data_digest: str
    # Format 1 has neither of these.
    temperature: float = 1  # logits divided by it give calibrated probabilities
    colour: dict[str, Any] | None = None
    # Formats 1 and 2 have no scouts, which alone use these.
    views: int = 1
    blend: Blend | None = None  # if templates re-rank the guesses


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous()
        for name, tensor in model.state_dict().items()
    }


def save_checkpoint(path: Path, weights: dict[str, Tensor], card: ModelCard) -> None:
    # One key only: safetensors writes several in a different order each time.
    header = json.dumps({**stamp("checkpoint"), **asdict(card)})
    path.write_bytes(save(weights, {"whosthat": header}))


def read_card(path: Path) -> ModelCard:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("whosthat", "{}"))
    except SafetensorError as error:
        raise WhosthatError(f"{path} is not a safetensors checkpoint: {error}") from error
    check_stamp(path, "checkpoint", header)
    return ModelCard(**{key: header[key] for key in header.keys() - stamp("checkpoint").keys()})


def load_checkpoint(path: Path) -> tuple[nn.Module, ModelCard]:
    card = read_card(path)
    model = build_model(card.model, len(card.labels), card.side, colour=bool(card.colour))
    weights = load_file(path)
    if isinstance(model, Scout):
        matcher = Matcher(len(card.labels), card.side) if card.blend else None
        model = Assisted(model, card.views, matcher, card.blend or NEUTRAL)
    for name, buffer in model.named_buffers():
        if name in weights and not buffer.numel():  # a table with a row for each training outline
            buffer.resize_(weights[name].shape)
    model.load_state_dict(weights)
    return channels_last(model).eval(), card


def channels_last(model: nn.Module) -> nn.Module:
    """The layout in which convolutions run fastest, on a CPU and on tensor cores."""
    return model.to(memory_format=torch.channels_last)
