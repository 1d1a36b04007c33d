"""A checkpoint to one ONNX file, and the check that it agrees with PyTorch."""

import json
import logging
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import Message
from onnx import numpy_helper
from torch import Tensor, nn

from whosthat.data.dataset import Dataset
from whosthat.deploy.predictor import INPUT, OnnxModel
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import MIDDLE
from whosthat.imaging.silhouette import FILL
from whosthat.models.checkpoint import ModelCard
from whosthat.models.classifier import Classifier
from whosthat.models.inference import Run, logits_of
from whosthat.records import RunRecord
from whosthat.storage import stamp

OPSET = 20  # the first with GELU as one operator


class _Traced(nn.Module):
    """A head's tables are traced as inputs, so that no shape depends on how many rows they have."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        # Copies, since an input that is also a buffer would have its length fixed.
        tables = model.head.tables().items()
        self.model, self.tables = model, {name: table.detach().clone() for name, table in tables}

    def outputs(self, images: Tensor, tables: Iterable[Tensor]) -> dict[str, Tensor]:
        named = dict(zip(self.tables, tables, strict=True))
        return self.model.head.outputs(self.model.encoder(images), images, named)

    def forward(self, images: Tensor, tables: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.outputs(images, tables).values())


def _messages(message: Message) -> Iterator[Any]:
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _messages(child)


def _preprocessing(card: ModelCard) -> dict[str, Any]:
    scaling = {"size": card.image_size, "mean": MIDDLE, "std": MIDDLE}
    if card.colour:
        shape = "RGB, upright, on white, resized to a square with a bicubic filter"
        return {"kind": "colour", "shape": shape, "channels": 3, **scaling, **card.colour}
    shape = "black on white, cropped to its bounding box and centred"
    return {"kind": "silhouette", "shape": shape, "channels": 1, **scaling, "fill": FILL}


def _metadata(card: ModelCard, record: RunRecord) -> dict[str, Any]:
    return {
        **stamp("onnx"),
        "model": card.model,
        "labels": card.labels,
        "numbers": card.numbers,
        "preprocessing": _preprocessing(card),
        "temperature": card.temperature,
        "sure_above": None,
        "data_digest": card.data_digest,
        "record": record.digest,
        "trained_on_tests": record.refit,
        "training_images": record.training_images,
    }


def _trace(model: Classifier, card: ModelCard) -> onnx.ModelProto:
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    # A batch of one would come out fixed.
    example, traced = torch.zeros(2, card.channels, *[card.image_size] * 2), _Traced(model).eval()
    batch, classes, templates = map(torch.export.Dim, ("batch", "classes", "templates"))
    lengths = [{0: classes if name == "prototypes" else templates} for name in traced.tables]
    with torch.no_grad():
        outputs = list(traced.outputs(example, traced.tables.values()))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                traced,
                (example, list(traced.tables.values())),
                input_names=[INPUT, *traced.tables],
                output_names=outputs,
                dynamic_shapes=({0: batch}, lengths),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise WhosthatError(
            f"`{card.model}` cannot be exported to ONNX ({reason}). Choose another model."
        ) from error
    assert program is not None
    proto = program.model_proto
    # One input and one output are left. Enrolment finds the other tensors by their names.
    del proto.graph.input[1:], proto.graph.output[1:]
    for name, table in traced.tables.items():
        proto.graph.initializer.append(numpy_helper.from_array(table.numpy(), name))
    proto.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(card.labels)
    return proto


def write_card(path: Path, entries: dict[str, Any]) -> None:
    """Add to a file's metadata."""
    proto = onnx.load(path)
    card = json.loads({entry.key: entry.value for entry in proto.metadata_props}["whosthat"])
    onnx.helper.set_model_props(proto, {"whosthat": json.dumps(card | entries)})
    path.write_bytes(proto.SerializeToString())


def export_run(run: Run, target: Path) -> None:
    proto = _trace(run.model, run.card)
    for message in _messages(proto):  # the exporter notes stack traces, with absolute paths
        if hasattr(message, "metadata_props"):
            message.ClearField("metadata_props")
    onnx.helper.set_model_props(proto, {"whosthat": json.dumps(_metadata(run.card, run.record))})
    target.write_bytes(proto.SerializeToString())


def require_agreement(
    model: nn.Module, exported: Path, dataset: Dataset, tolerance: float
) -> dict[str, Any]:
    """Compare logits on validation images of every tier, in batches of several sizes."""
    rows = np.flatnonzero(dataset.images["split"] == "validation")
    count = 9 + dataset.batch
    rows = np.random.default_rng(0).choice(rows, count, len(rows) < count)
    batches = np.split(dataset.inputs(rows), [1, 9])
    runtime = OnnxModel(exported)
    expected = np.concatenate([logits_of(model, batch) for batch in batches])
    found = np.concatenate([runtime.logits(batch) for batch in batches])
    difference = float(np.abs(expected - found).max())
    if not difference <= tolerance * max(1, np.abs(expected).max() / 100):  # rounding grows too
        raise WhosthatError(
            f"the ONNX export disagrees with PyTorch: logits differ by {difference:.2g}, "
            f"and release.tolerance is {tolerance}."
        )
    same = float((expected.argmax(axis=1) == found.argmax(axis=1)).mean())
    return {"images": len(rows), "largest_difference": difference, "same_top1": same}
