"""An ONNX file with 8-bit weights."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from whosthat.config.training import is_backbone
from whosthat.deploy.predictor import INPUT
from whosthat.models.classifier import input_batches
from whosthat.models.inference import Run

CALIBRATION_BATCHES = 4
BLOCK, IN_INT8 = 128, 4  # values that share a scale; ONNX Runtime's code for 8-bit arithmetic


class _Feed(CalibrationDataReader):
    def __init__(self, batches: Iterator[np.ndarray]) -> None:
        self._batches = batches

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({INPUT: batch} for batch in self._batches), None)


def _in_blocks(source: Path, target: Path) -> None:
    """A few activations of a pretrained network are huge, and ruin a scale that all must share."""
    # Importing it sets up logging, unless that has been done.
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(
        onnx.load(source), bits=8, block_size=BLOCK, is_symmetric=True, accuracy_level=IN_INT8
    )
    quantiser.process()
    target.write_bytes(quantiser.model.model.SerializeToString())


def quantise(source: Path, target: Path, run: Run) -> None:
    logging.basicConfig(level=logging.ERROR, force=True)  # the quantisers report on every node
    dataset, graph = run.dataset, onnx.load(source).graph
    sizes = {entry.name: np.prod(entry.dims) for entry in graph.initializer}
    dense, convolved = (
        sum(sizes.get(node.input[1], 0) for node in graph.node if node.op_type == kind)
        for kind in ("MatMul", "Conv")
    )
    if is_backbone(run.card.model) and dense > convolved:
        _in_blocks(source, target)
        return
    training = np.flatnonzero(dataset.images["split"] == "train")
    rows = np.random.default_rng(0).permutation(training)[: CALIBRATION_BATCHES * dataset.batch]
    quantize_static(  # the dynamic kind ruins convolutions
        source,
        target,
        _Feed(input_batches(dataset, rows)),
        per_channel=True,
        reduce_range=True,  # full-range weights saturate on processors without VNNI
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
