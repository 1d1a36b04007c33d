"""What the stages ask of a contrastive model, which names a picture by its nearest caption.

Layer 0 is what enters the image tower, and layer N what leaves its Nth block. One more layer is the
pooled embedding, which the captions are compared with.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor, nn

from whosthat.cache import Arrays
from whosthat.config.training import Recipe
from whosthat.config.vlm import ModelSettings, Sampling
from whosthat.fingerprint import fingerprint
from whosthat.hardware import Hardware
from whosthat.hub import explaining
from whosthat.imaging.preprocess import to_input
from whosthat.models.backbone import Backbone, build_backbone, describe_backbone
from whosthat.models.captions import text_encoder
from whosthat.models.encoding import CachedEncoder, InBfloat16
from whosthat.models.names import SCALE, name_vectors
from whosthat.vlm.generate import draws_of, picks
from whosthat.vlm.model import placement, weights_sample
from whosthat.vlm.space import unit

PROMPTS = ["a picture of the pokémon {}.", "{} pokemon"]  # the colour model's, and so cached


class _Layers(nn.Module):
    """(images, 2, layers, width): each layer's mean, and what the pooling head makes of it."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def extra_repr(self) -> str:
        return fingerprint(__name__)

    def forward(self, images: Tensor) -> Tensor:
        tower = getattr(self.backbone.network, "vision_model", self.backbone.network)
        inputs, resized = (
            self.backbone.prepared(images),
            self.backbone.size != tower.config.image_size,
        )
        states = [tower.embeddings(inputs, interpolate_pos_encoding=resized)]
        for block in tower.encoder.layers:
            states.append(block(states[-1], None))
        pooled = [tower.head(tower.post_layernorm(each)).float() for each in states]
        means = [each.float().mean(dim=1) for each in states]
        parts = (torch.stack([*part, pooled[-1]], dim=1) for part in (means, pooled))
        return torch.stack([*parts], dim=1)


class Contrastive:
    def __init__(self, settings: ModelSettings, species: list[str], cache: Path) -> None:
        """It answers with one of `species`."""
        self.settings, (self.device, self.precision) = settings, placement(settings)
        recipe = Recipe(model=settings.name, revision=settings.revision, names=PROMPTS)
        self._spec, self._species, self._cache = (
            describe_backbone(recipe, settings.size),
            species,
            cache,
        )
        with explaining(f"load {settings.name}"):
            backbone = build_backbone(settings.name, self._spec, 0, 3, pretrained=True)
        self.weights, layers = weights_sample(backbone), _Layers(backbone).to(self.device).eval()
        self._is_half = self.precision == "bfloat16"
        self._encode = CachedEncoder(InBfloat16(layers) if self._is_half else layers, cache)

    @property
    def identity(self) -> list[object]:
        return [self._encode.cache.folder.name, self._species]

    @cached_property
    def _names(self) -> dict[str, np.ndarray]:
        hardware = Hardware(self.device, torch.bfloat16 if self._is_half else None)
        encode = text_encoder(self.settings.name, self._spec.revision, hardware, self._cache)
        vectors, _ = name_vectors(self._species, PROMPTS, encode)
        return dict(zip(self._species, vectors.numpy(), strict=True))

    def _logits(self, embeddings: np.ndarray, names: Sequence[str]) -> np.ndarray:
        vectors = np.array([self._names[name] for name in names], np.float32)
        return SCALE * unit(embeddings) @ vectors.reshape(len(names), embeddings.shape[-1]).T

    def hidden_states(self, pictures: np.ndarray, names: Sequence[str] = ()) -> Arrays:
        """The lens passes each layer through the pooling head, and compares it with the names."""
        found = self._encode(to_input(pictures))
        return {"vectors": found[:, 0], "lens": self._logits(found[:, 1], names)}

    def weigh_names(self, pictures: np.ndarray, names: Sequence[str]) -> np.ndarray:
        return log_softmax(self.hidden_states(pictures, names)["lens"][:, -1], axis=1)

    def answer(self, pictures: np.ndarray, keys: Sequence[str], settings: Sampling) -> np.ndarray:
        logits = torch.from_numpy(self.weigh_names(pictures, self._species))
        draws = np.concatenate([draws_of(key, settings)[:, 0] for key in keys])
        rows = np.repeat(np.arange(len(keys)), settings.samples).tolist()
        chosen = picks(logits, rows, draws, settings.temperature)
        return np.array(self._species)[chosen].reshape(len(keys), -1)
