"""Running an exported file. Needs no torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from whosthat.errors import WhosthatError
from whosthat.records.files import check_stamp

INPUT, OUTPUT = "pixels", "logits"


def calibrated(logits: np.ndarray, temperature: float, widest_spread: float | None) -> np.ndarray:
    """A ridge head gives wild logits far from its data. Scaled back, they show its doubt."""
    if widest_spread:
        logits = logits / np.maximum(1, logits.std(axis=1, keepdims=True) / widest_spread) ** 2
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=1, keepdims=True)


class OnnxModel:
    def __init__(self, path: Path, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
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
        temperature = self.metadata.get("temperature", 1)  # format 1 has none
        return calibrated(self.logits(inputs), temperature, self.metadata.get("widest_spread"))
