"""Static int8 quantisation. The dynamic kind ruins convolutions."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from whosthat.data.dataset import Dataset
from whosthat.deploy.runtime import INPUT
from whosthat.models.inference import input_batches

CALIBRATION_BATCHES = 4


class _Feed(CalibrationDataReader):
    def __init__(self, batches: Iterator[np.ndarray]) -> None:
        self._batches = batches

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({INPUT: batch} for batch in self._batches), None)


def quantise(source: Path, target: Path, dataset: Dataset) -> None:
    training = np.flatnonzero(dataset.images["split"] == "train")
    rows = np.random.default_rng(0).permutation(training)[: CALIBRATION_BATCHES * dataset.batch]
    logging.getLogger().setLevel(logging.ERROR)
    quantize_static(
        source,
        target,
        _Feed(input_batches(dataset, rows)),
        per_channel=True,
        reduce_range=True,  # full-range weights saturate on processors without VNNI
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
