"""Running an encoder: in which precision, and behind the feature cache if it is frozen."""

import os
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn

from whosthat.cache import FeatureCache, content_key
from whosthat.config.training import Recipe, is_backbone
from whosthat.data.dataset import Dataset
from whosthat.fingerprint import fingerprint
from whosthat.imaging import preprocess
from whosthat.models import backbone, bfloat16

ENCODING_BATCH = 8  # a larger one outgrows the processor's cache


def device_of(model: nn.Module) -> torch.device:
    tensors = chain(model.parameters(), model.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


class InBfloat16(nn.Module):
    """A backbone's features, three times as fast. Heads need float32 to tell near classes apart."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self._kernels = encoder, bfloat16.quick_kernels(device_of(encoder))

    def forward(self, images: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast(images.device.type, torch.bfloat16), self._kernels:
            return self.encoder(images).float()


def in_precision(encoder: nn.Module, recipe: Recipe) -> nn.Module:
    """The encoder as it predicts. Our own networks are too small to gain from bfloat16."""
    is_wanted = recipe.cpu_bfloat16 and is_backbone(recipe.model)
    return InBfloat16(encoder) if is_wanted and bfloat16.suits(device_of(encoder)) else encoder


class CachedEncoder:
    """An encoder that does not train, and sees each image once, whichever stage or run asks."""

    def __init__(self, encoder: nn.Module, root: Path) -> None:
        tensors = chain(encoder.eval().state_dict().values(), encoder.buffers())
        network = content_key(encoder, *(tensor.cpu().numpy() for tensor in tensors))
        self._encoder, self._device = encoder, device_of(encoder)
        code = fingerprint(backbone.__name__, bfloat16.__name__, preprocess.__name__)
        self.cache = FeatureCache(root, network, code, self._device.type)

    def _encode(self, inputs: np.ndarray) -> np.ndarray:
        # Other batch sizes round otherwise, and a feature must not depend on what else was new.
        padded = torch.from_numpy(inputs[np.arange(ENCODING_BATCH) % len(inputs)])
        with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
            return self._encoder(padded.to(self._device))[: len(inputs)].cpu().numpy()

    def features(self, keys: list[str], inputs_at: Callable[[list[int]], np.ndarray]) -> np.ndarray:
        """`inputs_at` is asked only for the places whose key is new."""
        found = {key: entry["features"] for key in keys if (entry := self.cache.get(key))}
        missing = list({key: place for place, key in enumerate(keys) if key not in found}.values())
        for start in range(0, len(missing), ENCODING_BATCH):
            places = missing[start : start + ENCODING_BATCH]
            for place, features in zip(places, self._encode(inputs_at(places)), strict=True):
                self.cache.put(keys[place], {"features": features})
                found[keys[place]] = features
        return np.stack([found[key] for key in keys])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.features([*map(content_key, inputs)], inputs.__getitem__)


class EncodedDataset(Dataset):
    """Its inputs are a frozen encoder's features, so a known image is not even decoded."""

    def __init__(
        self, plain: Dataset, encoder: CachedEncoder, dtype: torch.dtype = torch.float32
    ) -> None:
        """Features are rounded to `dtype`."""
        vars(self).update(vars(plain))
        self._plain, self._encoder, self._dtype = plain, encoder, dtype

    def _keys(self, rows: np.ndarray) -> list[str]:
        return list(map(content_key, self._plain.contents(rows)))

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        found = self._encoder.features(self._keys(rows), lambda at: self._plain.inputs(rows[at]))
        return torch.from_numpy(found).to(self._dtype).float().numpy()

    def share(self, rows: np.ndarray) -> None:
        """Every rank calls it, with its own rows. Other machines have a cache of their own."""
        stored, keys = self._encoder.cache, self._keys(rows)
        if keys:
            self.inputs(rows)
        gathered = [dict.fromkeys(keys)] * distributed.get_world_size()
        distributed.all_gather_object(gathered, {key: stored.get(key) for key in keys})
        if os.environ["LOCAL_RANK"] == "0":
            for key, entry in (item for entries in gathered for item in entries.items()):
                if entry and not stored.get(key):
                    stored.put(key, entry)
        distributed.barrier()
