"""One network under PyTorch, ONNX Runtime and int8: speed, size and accuracy."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from whosthat.config.results import BenchmarkSettings
from whosthat.data.dataset import Dataset
from whosthat.deploy.export import export_run, require_agreement
from whosthat.deploy.quantise import quantise
from whosthat.deploy.runtime import OnnxModel
from whosthat.deploy.timing import time_in_turns
from whosthat.metrics import macro_accuracy
from whosthat.models.inference import Predictor, top_guesses
from whosthat.records.names import COPIED_LEAKED
from whosthat.records.runs import CHECKPOINT, read_record

TORCH, ONNX, INT8 = ("torch", "fp32"), ("onnxruntime", "fp32"), ("onnxruntime", "int8")
KEPT = "kept"


def _hits(predict: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return top_guesses(predict, dataset, rows) == dataset.targets[rows]


def int8_verdict(speedup: float, score: float, loss: float, settings: BenchmarkSettings) -> str:
    if speedup < settings.int8_min_speedup:
        return "not faster"
    if score < settings.int8_max_loss:  # even a ruined copy would pass
        return "too weak a model to judge"
    return KEPT if loss < settings.int8_max_loss else "less accurate"


@torch.inference_mode()
def _measure(
    predictors: dict[tuple[str, str], Predictor],
    files: dict[tuple[str, str], Path],
    run: Path,
    dataset: Dataset,
    settings: BenchmarkSettings,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    record, tests = read_record(run), dataset.sets("test")
    test = tests.get("withheld-clean", next(iter(tests.values())))
    timings = {
        batch: time_in_turns(predictors, dataset.inputs(np.resize(test, batch)), settings.seconds)
        for batch in settings.batches
    }
    speedup = min(timing[ONNX]["p50_ms"] / timing[INT8]["p50_ms"] for timing in timings.values())
    honest = {name: score for name, score in record.validation.items() if name != COPIED_LEAKED}
    losses = [
        honest[name] - macro_accuracy(_hits(predictors[INT8], dataset, rows), dataset.targets[rows])
        for name, rows in dataset.sets("validation", list(honest)).items()
    ]
    verdict = int8_verdict(speedup, max(honest.values()), max(losses), settings)

    table = []
    for variant in [TORCH, ONNX, INT8] if verdict == KEPT else [TORCH, ONNX]:
        name = {"model": record.recipe["model"], "runtime": variant[0], "precision": variant[1]}
        quality = {
            "megabytes": round(files[variant].stat().st_size / 1e6, 2),
            "top1": _hits(predictors[variant], dataset, test).mean(),
        }
        for batch, timing in timings.items():
            load = {"batch": batch, "threads": torch.get_num_threads()}
            table.append(name | load | timing[variant] | quality)
    int8 = {"speedup": round(speedup, 2), "validation_loss": max(losses), "verdict": verdict}
    return table, {"model": record.recipe["model"], "run": record.name, **int8}


def compare_runtimes(
    run: Path, folder: Path, dataset: Dataset, settings: BenchmarkSettings, tolerance: float
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Rows of `latency.csv`, and whether int8 earned its place. Exports into `folder`."""
    files = {
        TORCH: run / CHECKPOINT,
        ONNX: folder / f"{run.name}.onnx",
        INT8: folder / f"{run.name}.int8.onnx",
    }
    model = export_run(run, files[ONNX])
    require_agreement(model, files[ONNX], dataset, tolerance)
    quantise(files[ONNX], files[INT8], dataset)
    predictors: dict[tuple[str, str], Predictor] = {
        TORCH: lambda inputs: model(torch.from_numpy(inputs)).numpy(),
        ONNX: OnnxModel(files[ONNX], torch.get_num_threads()).logits,
        INT8: OnnxModel(files[INT8], torch.get_num_threads()).logits,
    }
    table, int8 = _measure(predictors, files, run, dataset, settings)
    if int8["verdict"] != KEPT:
        files[INT8].unlink()
    return table, int8
