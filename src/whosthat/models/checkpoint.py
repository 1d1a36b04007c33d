"""Models by name, the card that says how to build one, and the file that holds both.

Checkpoints are safetensors files: numbers and a JSON header, so loading one runs no code.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from whosthat.cache import content_key
from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError
from whosthat.models import convnets, templates
from whosthat.models.backbone import BackboneSpec, describe_backbone
from whosthat.models.classifier import Classifier
from whosthat.models.pretrained import backbone_classifier
from whosthat.models.scout import Fusion, FusionWeights, scout, with_views
from whosthat.models.vit import pilot_vit
from whosthat.storage import check_stamp, stamp

# Each is a function of (classes, image size). Any other name is a backbone's.
MODELS: dict[str, Callable[[int, int], Classifier]] = {
    "template": templates.template,
    "matcher": templates.matcher,
    "cnn": convnets.pilot_cnn,
    "vit": pilot_vit,
    "swift": convnets.swift,
    "scout-small": partial(scout, stages=((48, 0), (96, 0), (128, 0)), pools=False),
    "scout": partial(scout, stages=((64, 2), (128, 2), (256, 1))),
    "scout-large": partial(scout, stages=((96, 2), (192, 2), (320, 2))),
    "shallow": convnets.shallow,
    "shallow-grey": partial(convnets.shallow, tones="grey"),
    "shallow-binary": partial(convnets.shallow, tones="binary"),
}


@dataclass(frozen=True)
class ModelCard:
    model: str
    image_size: int
    labels: list[str]
    numbers: list[int | None]
    data_digest: str
    temperature: float = 1  # logits divided by it give calibrated probabilities
    colour: dict[str, Any] | None = None  # how a picture becomes pixels
    backbone: BackboneSpec | None = None
    views: int = 1
    fusion: FusionWeights | None = None  # if templates re-rank the guesses

    # Pretrained weights that never changed are not stored with each run. Their pinned commit gives
    # them again, and this is their checksum.
    encoder_digest: str | None = None

    @property
    def channels(self) -> int:
        return 3 if self.colour else 1


def build_model(card: ModelCard, pretrained: bool = False) -> Classifier:
    classes = len(card.labels)
    if card.backbone:
        model = backbone_classifier(card.model, card.backbone, classes, card.channels, pretrained)
    else:
        model = MODELS[card.model](classes, card.image_size)
    model = with_views(model, card.views)
    if card.fusion:
        model.head = Fusion(model.head, card.image_size, card.fusion)
    # The layout in which convolutions run fastest, on a CPU and on tensor cores.
    return model.to(memory_format=torch.channels_last)


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous()
        for name, tensor in model.state_dict().items()
    }


def weights_digest(model: nn.Module) -> str:
    """Of its matrices. Position embeddings are resampled, which rounds by the processor."""
    layers = (each for each in model.modules() if isinstance(each, nn.Linear | nn.Conv2d))
    return content_key(*(layer.weight.detach().cpu().numpy() for layer in layers))


def save_checkpoint(path: Path, model: Classifier, card: ModelCard) -> None:
    # One key only: safetensors writes several in a different order each time.
    header = json.dumps({**stamp("checkpoint"), **asdict(card)})
    own = nn.ModuleDict({"head": model.head}) if card.encoder_digest else model
    path.write_bytes(save(weights_of(own), {"whosthat": header}))


def _card_from_version_3(header: dict[str, Any]) -> ModelCard:
    header["image_size"], header["fusion"] = header.pop("side"), header.pop("blend")
    card = ModelCard(**header)
    if card.model in MODELS:
        return card
    frozen = card.model == "dinov2"
    recipe = Recipe(model=card.model, frozen=frozen, pretrained=False)
    size = None if frozen and not card.colour else card.image_size
    return replace(card, backbone=describe_backbone(recipe, size))


def _weights_from_version_3(
    weights: dict[str, Tensor], card: ModelCard, names: set[str]
) -> dict[str, Tensor]:
    """Its models were not parted into an encoder and a head, so only the names differ."""

    def renamed(old: str) -> str:
        if not card.backbone:
            old = old.removeprefix("network.")
        elif card.colour and not card.backbone.frozen:
            old = old.removeprefix("1.")
        places = f"encoder.network.{old}", f"encoder.{old}", f"head.{old}", old
        return next((new for new in places if new in names), f"head.{old.rpartition('.')[2]}")

    return {renamed(name): tensor for name, tensor in weights.items()}


def _read_header(path: Path) -> tuple[ModelCard, int]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("whosthat", "{}"))
    except SafetensorError as error:
        raise WhosthatError(f"{path} is not a safetensors checkpoint: {error}") from error
    check_stamp(path, "checkpoint", header)
    del header["format"]
    if (version := header.pop("version")) == 3:
        return _card_from_version_3(header), version
    backbone = header["backbone"] and BackboneSpec(**header["backbone"])
    return ModelCard(**header | {"backbone": backbone}), version


def read_card(path: Path) -> ModelCard:
    return _read_header(path)[0]


def load_checkpoint(path: Path) -> tuple[Classifier, ModelCard]:
    card, version = _read_header(path)
    model, weights = build_model(card, bool(card.encoder_digest)), load_file(path)
    if card.encoder_digest:
        if weights_digest(model.encoder) != card.encoder_digest:
            raise WhosthatError(
                f"{path} was fitted on other weights of `{card.model}` than Hugging Face's cache "
                "has. Delete that model from the cache, or train again with `dvc repro --force`."
            )
        weights |= model.encoder.state_dict(prefix="encoder.")
    if version == 3:
        weights = _weights_from_version_3(weights, card, set(model.state_dict()))
    for name, buffer in model.named_buffers():
        if name in weights and not buffer.numel():  # its size depends on the training images
            buffer.resize_(weights[name].shape)
    model.load_state_dict(weights)
    return model.eval(), card
