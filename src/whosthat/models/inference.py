"""Running a trained model over a data set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.special import log_softmax
from torch import nn

from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.hardware import choose_device
from whosthat.metrics import macro_accuracy
from whosthat.models.checkpoint import ModelCard, load_checkpoint
from whosthat.models.classifier import Classifier, input_batches
from whosthat.models.encoding import CachedEncoder, EncodedDataset, device_of, in_precision
from whosthat.records import RunRecord, read_record, verified_checkpoint
from whosthat.workspace import Workspace

Predictor = Callable[[np.ndarray], np.ndarray]  # inputs to logits, under any runtime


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
        return self.record.recipe.frozen and not self.record.recipe.names

    @contextmanager
    def predicting(self, workspace: Workspace) -> Iterator[Self]:
        """The run on its device, if this machine has it, and behind the feature cache."""
        recipe, dataset = self.record.recipe, self.dataset
        self.model.to(choose_device("cpu" if recipe.device == "cpu" else "auto"))
        encoder = in_precision(self.model.encoder, recipe)
        if recipe.frozen:
            dataset = EncodedDataset(dataset, CachedEncoder(encoder, workspace.features))
            encoder = nn.Identity()
        yield replace(self, model=Classifier(encoder, self.model.head), dataset=dataset)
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
