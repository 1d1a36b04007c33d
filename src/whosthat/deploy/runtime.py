"""Running an exported file. Needs no torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from whosthat.errors import WhosthatError
from whosthat.records.files import check_stamp

INPUT, OUTPUT = "pixels", "logits"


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
        logits = self.logits(inputs) / self.metadata.get("temperature", 1)  # format 1 has none
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
