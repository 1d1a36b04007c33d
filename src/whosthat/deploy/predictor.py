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


def _as_output(name: str) -> bytes:
    """Protobuf merges what follows a message. This is `graph.output.name`, without `onnx`."""
    message = name.encode()
    for field_number in (1, 12, 7):
        message = bytes([field_number << 3 | 2, len(message)]) + message
    return message


class OnnxModel:
    def __init__(
        self, path: Path, threads: int | None = None, spins: bool = True, inner: str = ""
    ) -> None:
        """A thread that spins while it waits is quicker, but takes its core from other callers.

        `inner` names a tensor that becomes an output too.
        """
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or core_count()
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spins)))
        options.log_severity_level = 3
        if not path.is_file():
            raise WhosthatError(f"{path} is not a file.")
        try:
            source = path.read_bytes() + _as_output(inner) if inner else path
            self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime has no common exception
            raise WhosthatError(f"{path} is not an ONNX model, or is damaged.") from error
        entries = self._session.get_modelmeta().custom_metadata_map
        self.metadata: dict[str, Any] = json.loads(entries.get("whosthat", "{}"))
        check_stamp(path, "onnx", self.metadata)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self.run(OUTPUT, inputs)

    def run(self, output: str, inputs: np.ndarray) -> np.ndarray:
        return self._session.run([output], {INPUT: inputs})[0]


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
    reason: str | None  # why it is not sure
    guesses: list[Guess]
    seen: np.ndarray = field(repr=False, compare=False)  # the pixels that the model was given
    # How far the best logit is above the file's floor, if it has one. Below 0, nothing is like it.
    margin: float | None = field(repr=False, compare=False)
    note: str | None = None  # of pages or bands of the file that were left out
    box: tuple[float, ...] | None = None  # a silhouette's left, top, right and bottom, from 0 to 1

    def as_json(self) -> dict[str, Any]:
        facts = {key: getattr(self, key) for key in ("model", "kind", "classes", "sure", "reason")}
        facts |= {key: value for key in ("note", "box") if (value := getattr(self, key))}
        return facts | {"guesses": [asdict(guess) for guess in self.guesses]}


class OnnxClassifier:
    def __init__(self, path: Path) -> None:
        self.path, self._onnx = path, OnnxModel(path, spins=False)
        self.card = self._onnx.metadata
        self.steps = self.card["preprocessing"]
        self.kind: str = self.steps["kind"]
        self.species = len(set(self.card["numbers"]) - {None})
        self._name = (
            os.path.relpath(path)
            if path.is_absolute() and path.is_relative_to(Path.cwd())
            else str(path)
        )

    def _reason(
        self, pixels: np.ndarray, best: int, probability: float, margin: float | None
    ) -> str | None:
        limits = self.card["sure_above"]
        if np.ptp(pixels, axis=(0, 1)).max() < 8:
            return "the picture is blank"
        if not limits:
            return "this file has no thresholds"
        if margin is not None and margin <= 0:
            return f"the picture resembles no {'species' if self.species else 'class'} closely"
        if probability > limits[best]:
            return None
        if limits[best] >= 1:
            return "on validation images, its answers were too often wrong"
        needed = f"needs {limits[best]:.1%}"
        if limits[best] > min(limits):
            return f"other things are easily taken for {self.card['labels'][best]}, which {needed}"
        return f"a sure answer {needed}"

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._onnx.logits(to_input(images))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return calibrated(logits, self.card["temperature"], self.card.get("widest_spread"))

    def answer(self, pixels: np.ndarray, top: int, logits: np.ndarray | None = None) -> Answer:
        """`logits` may be given, such as the mean over several cuts of one figure."""
        card, logits = self.card, self.logits(pixels[None])[0] if logits is None else logits
        (shares,), floor = self.probabilities(logits[None]), card.get("lowest_logit")
        margin = None if floor is None else float(logits.max() / card["temperature"] - floor)
        guesses = [
            Guess(card["labels"][row], card["numbers"][row], round(float(shares[row]), 4))
            for row in np.argsort(-shares, kind="stable")[:top]
        ]
        reason = self._reason(pixels, shares.argmax(), shares.max(), margin)
        return Answer(
            self._name, self.kind, len(shares), not reason, reason, guesses, pixels, margin
        )


def _rank(model: OnnxClassifier) -> tuple[bool, int, int]:
    return model.card.get("offered", True), model.species, model.card.get("training_images", 0)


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
        """Of several, the one that knows the most species, and then has seen the most images."""
        with self._lock:
            if kind not in self._opened:
                self._opened[kind] = max(map(OnnxClassifier, self._files[kind]), key=_rank)
            return self._opened[kind]
