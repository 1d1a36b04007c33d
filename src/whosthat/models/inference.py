"""Running a trained model over a data set, with a frozen backbone behind the feature cache."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor, distributed, nn

from whosthat.cache import Arrays, FeatureCache, content_key
from whosthat.config.training import Recipe, is_backbone
from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.fingerprint import fingerprint
from whosthat.hardware import choose_device, has_bfloat16
from whosthat.metrics import macro_accuracy
from whosthat.models import backbone
from whosthat.models.checkpoint import ModelCard, load_checkpoint
from whosthat.models.classifier import Classifier, input_batches
from whosthat.records import RunRecord, read_record, verified_checkpoint
from whosthat.workspace import Workspace

Predictor = Callable[[np.ndarray], np.ndarray]  # inputs to logits, under any runtime
ENCODING_BATCH = 8  # a larger one outgrows the processor's cache


def device_of(model: nn.Module) -> torch.device:
    tensors = chain(model.parameters(), model.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


class InBfloat16(nn.Module):
    """A backbone's features, three times as fast. Heads need float32 to tell near classes apart."""

    def __init__(self, encoder: nn.Module, frozen: bool) -> None:
        super().__init__()
        self.encoder, self.frozen = encoder, frozen
        # Weights that never change are converted once, which saves a third of the time.
        self._converted = cache(lambda: copy.deepcopy(encoder).bfloat16())

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return (self._converted() if self.frozen else self.encoder)(images).float()


def in_precision(encoder: nn.Module, recipe: Recipe) -> nn.Module:
    """The encoder as it predicts. Our own networks are too small to gain from bfloat16."""
    device = device_of(encoder)
    suits = recipe.cpu_bfloat16 and is_backbone(recipe.model) and device.type == "cpu"
    return InBfloat16(encoder, recipe.frozen) if suits and has_bfloat16(device) else encoder


class CachedEncoder(nn.Module):
    """An encoder that does not train, and sees each image once, whichever stage or run asks.

    It holds the encoder as no submodule, so optimisers, copies and resume files pass it by.
    """

    def __init__(self, encoder: nn.Module, root: Path, dtype: torch.dtype = torch.float32) -> None:
        """Features are rounded to `dtype`."""
        super().__init__()
        weights = (tensor.cpu().numpy() for tensor in encoder.eval().state_dict().values())
        buffers = (tensor.cpu().numpy() for tensor in encoder.buffers())
        network = content_key(encoder, *weights, *buffers)
        device = device_of(encoder).type
        self._cache = FeatureCache(root, network, fingerprint(backbone.__name__), device)
        self._encode, self._dtype = lambda images: encoder(images), dtype

    def _fill(self, images: Tensor, keys: list[str]) -> list[np.ndarray]:
        # Other batch sizes round otherwise, and a feature must not depend on what else was new.
        padded = images[torch.arange(ENCODING_BATCH) % len(images)]
        with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
            found = list(self._encode(padded)[: len(images)].cpu().numpy())
        for key, features in zip(keys, found, strict=True):
            self._cache.put(key, {"features": features})
        return found

    def share(self, images: Tensor | None) -> None:
        """Every rank calls it, with its own images. Other machines have a cache of their own."""
        own = {}
        if images is not None:
            self(images)
            own = {key: self._cache.get(key) for key in map(content_key, images.cpu().numpy())}
        gathered: list[dict[str, Arrays | None]] = [{}] * distributed.get_world_size()
        distributed.all_gather_object(gathered, own)
        if os.environ["LOCAL_RANK"] == "0":
            for key, entry in (item for entries in gathered for item in entries.items()):
                if entry and not self._cache.get(key):
                    self._cache.put(key, entry)
        distributed.barrier()

    def forward(self, images: Tensor) -> Tensor:
        keys = [content_key(image) for image in images.cpu().numpy()]
        found = {key: entry["features"] for key in keys if (entry := self._cache.get(key))}
        missing = list({key: row for row, key in enumerate(keys) if key not in found}.values())
        for start in range(0, len(missing), ENCODING_BATCH):
            rows = missing[start : start + ENCODING_BATCH]
            new = [keys[row] for row in rows]
            found.update(zip(new, self._fill(images[rows], new), strict=True))
        features = torch.from_numpy(np.stack([found[key] for key in keys]))
        return features.to(images.device, self._dtype).float()


@dataclass(frozen=True)
class Run:
    """A trained model on the CPU, with the data that it was trained on."""

    record: RunRecord
    card: ModelCard
    model: Classifier
    dataset: Dataset

    @classmethod
    def load(cls, workspace: Workspace, folder: Path) -> Self:
        record = read_record(folder)
        model, card = load_checkpoint(verified_checkpoint(folder, record))
        workspace = workspace.on_split(record.recipe.split)
        dataset = Dataset(workspace, card.image_size, record.recipe.trim)
        if record.data_digest != dataset.digest:
            raise WhosthatError(f"{record.name} was trained on other data. Run `dvc repro`.")
        return cls(record, card, model, dataset)

    @property
    def training_rows(self) -> np.ndarray:
        recipe = self.record.recipe
        return self.dataset.training_rows([], recipe.extra, self.record.refit)

    @property
    def reads_blocks(self) -> bool:
        return bool(getattr(self.model.encoder, "reads_blocks", False))

    @contextmanager
    def predicting(self, workspace: Workspace) -> Iterator[Classifier]:
        """The model on the run's device, if this machine has it, and with the feature cache."""
        model = self.model.to(
            choose_device("cpu" if self.record.recipe.device == "cpu" else "auto")
        )
        encoder = in_precision(model.encoder, self.record.recipe)
        if self.card.backbone and self.card.backbone.frozen:
            encoder = CachedEncoder(encoder, workspace.features)
        yield Classifier(encoder, model.head)
        self.model.cpu()


@torch.inference_mode()
def logits_of(model: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return model.eval()(torch.from_numpy(inputs).to(device_of(model))).float().cpu().numpy()


def logit_batches(model: nn.Module, dataset: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (logits_of(model, inputs) for inputs in input_batches(dataset, rows))


@torch.inference_mode()
def variant_batches(
    model: Classifier, dataset: Dataset, rows: np.ndarray
) -> Iterator[dict[str, np.ndarray]]:
    for inputs in input_batches(dataset, rows):
        variants = model.eval().variants(torch.from_numpy(inputs).to(device_of(model)))
        yield {name: logits.float().cpu().numpy() for name, logits in variants.items()}


def top_guesses(predict: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([predict(batch).argmax(axis=1) for batch in input_batches(dataset, rows)])


def validate(model: nn.Module, dataset: Dataset, names: list[str]) -> dict[str, float]:
    """Scores on some validation sets. Nothing here can reach a test."""
    scores = {}
    for name, rows in dataset.sets("validation", names).items():
        targets, guesses, losses = dataset.targets[rows], list[int](), list[float]()
        for logits in logit_batches(model, dataset, rows):
            if not np.isfinite(logits).all():
                raise WhosthatError("the model's logits are not finite. Try a lower `lr`.")
            truth = targets[len(guesses) : len(guesses) + len(logits)]
            losses += (-log_softmax(logits, axis=1)[np.arange(len(truth)), truth]).tolist()
            guesses += logits.argmax(axis=1).tolist()
        scores[f"val/{name}/macro_top1"] = macro_accuracy(np.array(guesses) == targets, targets)
        scores[f"val/{name}/loss"] = float(np.mean(losses))
    return scores
