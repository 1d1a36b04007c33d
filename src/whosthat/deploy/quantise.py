"""An ONNX file with 8-bit weights."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from whosthat.config.training import is_backbone
from whosthat.deploy.predictor import INPUT
from whosthat.models.classifier import input_batches
from whosthat.models.inference import Run

CALIBRATION_BATCHES, SMOOTHING_IMAGES = 4, 12
LARGEST_WEIGHT = 64  # larger ones saturate on processors without VNNI
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators


class _Feed(CalibrationDataReader):
    def __init__(self, batches: Iterator[np.ndarray]) -> None:
        self._batches = batches

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({INPUT: batch} for batch in self._batches), None)


def _channel_ranges(
    model: onnx.ModelProto, names: list[str], images: Iterable[np.ndarray]
) -> dict[str, np.ndarray]:
    """As (lowest, mean and highest, channels), for those tensors that hold tokens or maps."""
    own = len(model.graph.output)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    del model.graph.output[own:]
    seen: dict[str, list[np.ndarray]] = {}
    for image in images:
        for name, values in zip(names, session.run(names, {INPUT: image[None]}), strict=True):
            if values.ndim > 2:  # a head is cheap, and needs its precision
                rows = values.reshape(-1, values.shape[-1])
                seen.setdefault(name, []).append(np.stack([rows.min(0), rows.mean(0), rows.max(0)]))
    return {
        name: np.stack([np.min(each, 0)[0], np.mean(each, 0)[1], np.max(each, 0)[2]])
        for name, each in seen.items()
    }


class _DynamicQuantiser:
    """Dense layers in 8 bits, with their inputs scaled as they come.

    A few activations of a pretrained network are huge. ONNX Runtime's own quantisers either let
    them ruin a scale that all must share, or take a scale for each block and half as long again.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self._nodes = graph, list[onnx.NodeProto]()
        self._weights = {entry.name: entry for entry in graph.initializer}
        self._even: dict[str, str] = {}

    def _node(self, kind: str, *inputs: str | np.ndarray, domain: str | None = None) -> str:
        output, names = f"int8_{len(self._nodes)}", []
        for place, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}_{place}")
            if not isinstance(given, str):
                self._graph.initializer.append(numpy_helper.from_array(given, names[-1]))
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain))
        return output

    def _product(self, inputs: str, weights: np.ndarray, *bias: np.ndarray) -> str:
        steps = np.abs(weights).max(axis=0).clip(1e-12) / LARGEST_WEIGHT
        rounded = np.round(weights / steps).astype(np.int8)
        operands = rounded, steps, np.zeros(len(steps), np.int8), *bias
        return self._node("DynamicQuantizeMatMul", inputs, *operands, domain=RUNTIME)

    def _by_token(self, inputs: str, weights: np.ndarray) -> None:
        """Inside an MLP, the huge values belong to a few tokens."""
        largest = self._node("ReduceMax", inputs, np.array([-1]))
        scale = self._node("Max", largest, np.array(0.5, np.float32))
        even = self._node("Mul", inputs, self._node("Reciprocal", scale))
        self._node("Mul", self._product(even, weights), scale)

    def _smoothed(self, inputs: str, weights: np.ndarray, ranges: np.ndarray) -> None:
        """Elsewhere they belong to a few channels: SmoothQuant (Xiao and others, 2023)."""
        reach = np.abs(ranges - (mean := ranges[1])).max(axis=0)
        scale = np.sqrt(reach + 0.01 * reach.mean() + 1e-12)
        if inputs not in self._even:  # queries, keys and values share it
            self._even[inputs] = self._node("Mul", self._node("Sub", inputs, mean), 1 / scale)
        self._product(self._even[inputs], weights * scale[:, None], mean @ weights)

    def rewrite(self, layers: list[onnx.NodeProto], ranges: dict[str, np.ndarray]) -> None:
        chosen = {layer.output[0] for layer in layers if layer.input[0] in ranges}
        for node in self._graph.node:
            if node.output[0] not in chosen:
                self._nodes.append(node)
                continue
            inputs, weights = node.input[0], numpy_helper.to_array(self._weights[node.input[1]])
            if weights.shape[0] > weights.shape[1]:
                self._by_token(inputs, weights)
            else:
                self._smoothed(inputs, weights, ranges[inputs])
            self._nodes[-1].output[0] = node.output[0]
        used = {name for node in self._nodes for name in node.input}
        kept = [entry for entry in self._graph.initializer if entry.name in used]
        del self._graph.node[:], self._graph.initializer[:]
        self._graph.node.extend(self._nodes)
        self._graph.initializer.extend(kept)


def in_dynamic_int8(
    model: onnx.ModelProto, layers: list[onnx.NodeProto], images: np.ndarray
) -> None:
    ranges = _channel_ranges(model, sorted({layer.input[0] for layer in layers}), images)
    _DynamicQuantiser(model.graph).rewrite(layers, ranges)
    model.opset_import.append(helper.make_opsetid(RUNTIME, 1))


def quantise(source: Path, target: Path, run: Run) -> None:
    dataset, model = run.dataset, onnx.load(source)
    shapes = {entry.name: entry.dims for entry in model.graph.initializer}
    weighted = [n for n in model.graph.node if len(n.input) > 1 and n.input[1] in shapes]
    dense = [n for n in weighted if n.op_type == "MatMul" and len(shapes[n.input[1]]) == 2]
    convolutions = [n for n in weighted if n.op_type == "Conv"]
    sizes = [sum(np.prod(shapes[n.input[1]]) for n in nodes) for nodes in (dense, convolutions)]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(dataset.images["split"] == "train"))
    if is_backbone(run.card.model) and sizes[0] > sizes[1]:
        in_dynamic_int8(model, dense, dataset.inputs(rows[:SMOOTHING_IMAGES]))
        target.write_bytes(model.SerializeToString())
        return
    logging.basicConfig(level=logging.ERROR, force=True)  # it reports on every node
    quantize_static(  # the dynamic kind ruins convolutions
        source,
        target,
        _Feed(input_batches(dataset, rows[: CALIBRATION_BATCHES * dataset.batch])),
        per_channel=True,
        reduce_range=True,  # for the same reason as LARGEST_WEIGHT
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
