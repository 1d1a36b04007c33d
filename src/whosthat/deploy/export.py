"""A checkpoint to one ONNX file, and the gate that it agrees with PyTorch."""

import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import Message
from torch import nn

from whosthat.data.dataset import Dataset
from whosthat.deploy.runtime import INPUT, OUTPUT, OnnxModel
from whosthat.deploy.tables import OpenTables
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import MIDDLE
from whosthat.imaging.silhouette import FILL
from whosthat.models.assisted import Assisted
from whosthat.models.checkpoint import ModelCard, load_checkpoint
from whosthat.models.inference import logits_of
from whosthat.records.files import stamp
from whosthat.records.runs import RunRecord, read_record, verified_checkpoint

OPSET = 18


def _messages(message: Message) -> Iterator[Any]:
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _messages(child)


def _preprocessing(card: ModelCard) -> dict[str, Any]:
    scaling = {"size": card.side, "mean": MIDDLE, "std": MIDDLE}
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
    }


def _trace(model: nn.Module, card: ModelCard) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # A batch of one would come out fixed.
    example = torch.zeros(2, 3 if card.colour else 1, card.side, card.side)
    batch = {0: torch.export.Dim("batch")}
    plain = {"args": (example,), "input_names": [INPUT], "output_names": [OUTPUT]}
    signature: dict[str, Any] = plain | {"dynamic_shapes": (batch,)}
    if isinstance(model, Assisted):
        model = OpenTables(model).eval()
        signature = model.signature(example, batch)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(model, **signature, opset_version=OPSET, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise WhosthatError(
            f"`{card.model}` cannot be exported to ONNX ({reason}). Choose another model."
        ) from error
    assert program is not None
    proto = program.model_proto
    if isinstance(model, OpenTables):
        model.close(proto.graph)
    return proto


def export_run(folder: Path, target: Path, doubt: dict[str, Any] | None = None) -> nn.Module:
    """Returns the PyTorch model that the file should agree with."""
    model, card = load_checkpoint(verified_checkpoint(folder))
    proto = _trace(model, card)
    for message in _messages(proto):  # the exporter notes stack traces, with absolute paths
        if hasattr(message, "metadata_props"):
            message.ClearField("metadata_props")
    onnx.helper.set_model_props(
        proto, {"whosthat": json.dumps(_metadata(card, read_record(folder)) | (doubt or {}))}
    )
    target.write_bytes(proto.SerializeToString())
    return model


def require_agreement(
    model: nn.Module, exported: Path, dataset: Dataset, tolerance: float
) -> dict[str, Any]:
    """Compare logits on validation images of every tier, in batches of several sizes."""
    rows = np.flatnonzero(dataset.images["split"] == "validation")
    rows = np.random.default_rng(0).choice(rows, 4 * dataset.batch, len(rows) < 4 * dataset.batch)
    batches = np.split(dataset.inputs(rows), [1, 8, 8 + dataset.batch])
    runtime = OnnxModel(exported)
    expected = np.concatenate([logits_of(model, batch) for batch in batches])
    found = np.concatenate([runtime.logits(batch) for batch in batches])
    difference = float(np.abs(expected - found).max())
    if not difference <= tolerance:
        raise WhosthatError(
            f"the ONNX export disagrees with PyTorch: logits differ by {difference:.2g}, "
            f"and release.tolerance is {tolerance}."
        )
    same = float((expected.argmax(axis=1) == found.argmax(axis=1)).mean())
    return {"images": len(rows), "largest_difference": difference, "same_top1": same}
