"""Running an exported file. Needs no torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from whosthat.records.files import check_stamp

INPUT, OUTPUT = "pixels", "logits"


class OnnxModel:
    def __init__(self, path: Path, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        entries = self._session.get_modelmeta().custom_metadata_map
        self.metadata: dict[str, Any] = json.loads(entries.get("whosthat", "{}"))
        check_stamp(path, "onnx", self.metadata)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run([OUTPUT], {INPUT: inputs})[0]
