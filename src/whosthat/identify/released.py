"""The released models within reach, each opened when a picture first needs it."""

import os
import threading
from pathlib import Path

import numpy as np

from whosthat.deploy.runtime import OnnxModel
from whosthat.errors import WhosthatError
from whosthat.identify.answers import Answer, Guess
from whosthat.imaging.preprocess import to_input
from whosthat.workspace.finding import pipeline_roots

KINDS = ("silhouette", "colour")
HOW_TO_MAKE = (
    "In a clone, `make repro` makes one and `dvc pull` fetches one; elsewhere, start with "
    "`whosthat init DIR`. Or name a file with --model."
)


class Released:
    def __init__(self, path: Path) -> None:
        self.path, self._onnx = path, OnnxModel(path, threads=1)  # callers share the cores
        self.card = self._onnx.metadata
        self.steps = self.card["preprocessing"]
        self.kind: str = self.steps.get("kind", "silhouette")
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
        bars, best = card.get("sure_above"), probabilities.argmax()
        sure = bars and not is_blank and probabilities[best] > bars[best]
        return Answer(self._name, self.kind, len(probabilities), bool(sure), guesses, pixels)


class Shelf:
    def __init__(self, wanted: str | Path | None) -> None:
        self._lock, self._opened = threading.Lock(), dict[str, Released]()
        kind = str(wanted).lower().replace("color", "colour")
        if wanted is not None and kind not in KINDS:
            model = Released(Path(wanted).expanduser())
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

    def only(self) -> Released:
        """When one model was asked for."""
        (kind,) = self._files
        return self[kind]

    def __getitem__(self, kind: str) -> Released:
        """Of several, the one that knows the most species."""
        with self._lock:
            if kind not in self._opened:
                models = (Released(path) for path in self._files[kind])
                self._opened[kind] = max(models, key=lambda model: model.species)
            return self._opened[kind]
