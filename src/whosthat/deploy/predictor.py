"""A released ONNX file, its answers, and the files within reach. Needs only the base install."""

import json
import os
import threading
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import to_input
from whosthat.storage import check_stamp
from whosthat.system import core_count
from whosthat.workspace import pipeline_roots

INPUT, OUTPUT = "pixels", "logits"
KINDS = ("silhouette", "colour")
HOW_TO_MAKE = (
    "In a clone, `make repro` makes one and `dvc pull` fetches one; elsewhere, start with "
    "`whosthat init DIR`. Or name a file with --model."
)


def calibrated(logits: np.ndarray, temperature: float, widest_spread: float | None) -> np.ndarray:
    """A ridge head gives wild logits far from its data. Scaled back, they show its uncertainty."""
    if widest_spread:
        logits = logits / np.maximum(1, logits.std(axis=1, keepdims=True) / widest_spread) ** 2
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=1, keepdims=True)


class OnnxModel:
    def __init__(self, path: Path, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or core_count()
        options.log_severity_level = 3
        if not path.is_file():
            raise WhosthatError(f"{path} is not a file.")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime has no common exception
            raise WhosthatError(f"{path} is not an ONNX model, or is damaged.") from error
        entries = self._session.get_modelmeta().custom_metadata_map
        self.metadata: dict[str, Any] = json.loads(entries.get("whosthat", "{}"))
        check_stamp(path, "onnx", self.metadata)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run([OUTPUT], {INPUT: inputs})[0]

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        card = self.metadata
        return calibrated(self.logits(inputs), card["temperature"], card.get("widest_spread"))


@dataclass(frozen=True)
class Guess:
    label: str
    number: int | None  # in the Pokédex; None for a user's own class
    probability: float


@dataclass(frozen=True)
class Answer:
    model: str  # the ONNX file
    kind: str  # silhouette or colour
    classes: int
    sure: bool
    guesses: list[Guess]
    seen: np.ndarray = field(repr=False, compare=False)  # the pixels that the model was given

    def as_json(self) -> dict[str, Any]:
        facts = {key: value for key, value in vars(self).items() if key != "seen"}
        return facts | {"guesses": [asdict(guess) for guess in self.guesses]}


class OnnxClassifier:
    def __init__(self, path: Path) -> None:
        self.path, self._onnx = path, OnnxModel(path, threads=1)  # callers share the cores
        self.card = self._onnx.metadata
        self.steps = self.card["preprocessing"]
        self.kind: str = self.steps["kind"]
        self.species = len(set(self.card["numbers"]) - {None})
        self._name = (
            os.path.relpath(path)
            if path.is_absolute() and path.is_relative_to(Path.cwd())
            else str(path)
        )

    def answer(self, pixels: np.ndarray, top: int) -> Answer:
        """A file without thresholds is never sure, and no file is sure of a blank picture."""
        card, (probabilities,) = self.card, self._onnx.probabilities(to_input(pixels[None]))
        guesses = [
            Guess(card["labels"][row], card["numbers"][row], round(float(probabilities[row]), 4))
            for row in np.argsort(-probabilities, kind="stable")[:top]
        ]
        is_blank = np.ptp(pixels, axis=(0, 1)).max() < 8
        limits, best = card["sure_above"], probabilities.argmax()
        sure = limits and not is_blank and probabilities[best] > limits[best]
        return Answer(self._name, self.kind, len(probabilities), bool(sure), guesses, pixels)


class ModelStore:
    def __init__(self, wanted: str | Path | None) -> None:
        self._lock, self._opened = threading.Lock(), dict[str, OnnxClassifier]()
        kind = str(wanted).lower().replace("color", "colour")
        if wanted is not None and kind not in KINDS:
            model = OnnxClassifier(Path(wanted).expanduser())
            self._opened, self._files = {model.kind: model}, {model.kind: [model.path]}
            return
        kinds = KINDS if wanted is None else [kind]
        found = {k: [root / f"models/{k}.onnx" for root in pipeline_roots()] for k in kinds}
        self._files = {
            kind: there
            for kind, paths in found.items()
            if (there := list(filter(Path.exists, paths)))
        }
        if not self._files:
            raise WhosthatError(
                f"there is no released {' or '.join(kinds)} model here. {HOW_TO_MAKE}"
            )

    def __contains__(self, kind: str) -> bool:
        return kind in self._files

    def only(self) -> OnnxClassifier:
        """When one model was asked for."""
        (kind,) = self._files
        return self[kind]

    def __getitem__(self, kind: str) -> OnnxClassifier:
        """Of several, the one that knows the most species."""
        with self._lock:
            if kind not in self._opened:
                models = (OnnxClassifier(path) for path in self._files[kind])
                self._opened[kind] = max(models, key=lambda model: model.species)
            return self._opened[kind]
