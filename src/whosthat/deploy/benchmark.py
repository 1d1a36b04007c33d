"""One network under PyTorch, ONNX Runtime and int8: speed, size and accuracy."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from whosthat.config.params import Task
from whosthat.config.results import BenchmarkSettings
from whosthat.config.training import TEMPLATE_MODELS
from whosthat.data.dataset import Dataset
from whosthat.deploy.files import RunFiles
from whosthat.deploy.predictor import OnnxModel
from whosthat.hardware import choose_device
from whosthat.metrics import macro_accuracy
from whosthat.models.inference import Predictor, Run, top_guesses
from whosthat.records import honest_scores
from whosthat.storage import (
    atomic_write,
    read_json,
    write_csv,
    write_index,
)
from whosthat.workspace import Workspace

Key = TypeVar("Key")
ROUNDS, FEWEST_CALLS = 3, 2
# Idle worker threads of both runtimes spin for a while, and would slow the next in turn.
SETTLING_SECONDS = 0.1
TORCH, ONNX, INT8 = ("torch", "fp32"), ("onnxruntime", "fp32"), ("onnxruntime", "int8")
KEPT = "kept"
LATENCY = ["model", "runtime", "precision", "batch", "threads", "p50_ms", "p95_ms", "images_per_s"]
LATENCY += ["megabytes", "top1"]
VERDICT = ["model", "run", "speedup", "validation_loss", "verdict"]


def _durations(predict: Predictor, inputs: np.ndarray, seconds: float) -> list[float]:
    time.sleep(min(SETTLING_SECONDS, seconds))
    predict(inputs)
    durations, deadline = list[float](), time.perf_counter() + seconds
    while (started := time.perf_counter()) < deadline or len(durations) < FEWEST_CALLS:
        predict(inputs)
        durations.append(time.perf_counter() - started)
    return durations


def time_in_turns(
    predictors: Mapping[Key, Predictor], inputs: np.ndarray, seconds: float
) -> dict[Key, dict[str, float]]:
    """Taking turns spreads any drift in the machine's speed over all of them."""
    durations: dict[Key, list[float]] = {key: [] for key in predictors}
    for _ in range(ROUNDS):
        for key, predict in predictors.items():
            durations[key] += _durations(predict, inputs, seconds / ROUNDS)
    timings = {}
    for key, calls in durations.items():
        median, slow = np.quantile(calls, [0.5, 0.95])
        timings[key] = {
            "p50_ms": round(median * 1000, 3),
            "p95_ms": round(slow * 1000, 3),
            "images_per_s": round(len(inputs) / median, 1),
        }
    return timings


def _hits(predict: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return top_guesses(predict, dataset, rows) == dataset.targets[rows]


def _score(predict: Predictor, dataset: Dataset, rows: np.ndarray) -> float:
    return macro_accuracy(_hits(predict, dataset, rows), dataset.targets[rows])


def _sample(rows: np.ndarray, most: int | None) -> np.ndarray:
    if most is None or len(rows) <= most:
        return rows
    return np.random.default_rng(0).choice(rows, most, replace=False)


def int8_verdict(
    speedup: float, score: float, is_accurate: bool, settings: BenchmarkSettings
) -> str:
    if speedup < settings.int8_min_speedup:
        return "not faster"
    if score < settings.int8_max_loss:  # even a ruined copy would pass
        return "too weak a model to judge"
    return KEPT if is_accurate else "less accurate"


def _int8_accuracy(predict: Predictor, run: Run, most_loss: float) -> dict[str, Any]:
    """On whole validation sets: in a sample, one image would weigh more than `most_loss`."""
    before = honest_scores(run.record.validation)
    sets = run.dataset.sets("validation", list(before))
    loss = max(before[name] - _score(predict, run.dataset, rows) for name, rows in sets.items())
    return {"loss": loss, "kept": loss < most_loss}


@torch.inference_mode()
def _measure(
    predictors: dict[tuple[str, str], Predictor],
    sizes: dict[tuple[str, str], int],
    run: Run,
    settings: BenchmarkSettings,
    judged: Mapping[str, Any] | None,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    record, dataset, tests = run.record, run.dataset, run.dataset.sets("test")
    test = _sample(tests.get(dataset.main_test, next(iter(tests.values()))), settings.images)
    timings = {
        batch: time_in_turns(predictors, dataset.inputs(np.resize(test, batch)), settings.seconds)
        for batch in settings.batches
    }
    speedup = min(timing[ONNX]["p50_ms"] / timing[INT8]["p50_ms"] for timing in timings.values())
    judged = judged or _int8_accuracy(predictors[INT8], run, settings.int8_max_loss)
    score = max(honest_scores(record.validation).values())
    verdict = int8_verdict(speedup, score, judged["kept"], settings)

    table = []
    for variant in [TORCH, ONNX, INT8] if verdict == KEPT else [TORCH, ONNX]:
        name = {"model": record.recipe.model, "runtime": variant[0], "precision": variant[1]}
        quality = {
            "megabytes": round(sizes[variant] / 1e6, 2),
            "top1": _hits(predictors[variant], dataset, test).mean(),
        }
        for batch, timing in timings.items():
            load = {"batch": batch, "threads": torch.get_num_threads()}
            table.append(name | load | timing[variant] | quality)
    int8 = {"speedup": round(speedup, 2), "validation_loss": judged["loss"], "verdict": verdict}
    return table, {"model": record.recipe.model, "run": record.name, **int8}


def compare_runtimes(
    workspace: Workspace, name: str, folder: Path, params: Task, judged: Mapping[str, Any] | None
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Rows of `latency.csv`, and whether int8 earned its place. Exports into `folder`.

    `judged` is what `release` found of the run's 8-bit weights, if it tried them.
    """
    assert params.benchmark
    run = Run.load(workspace, workspace.run(name))
    files = {ONNX: folder / f"{name}.onnx", INT8: folder / f"{name}.int8.onnx"}
    exports = RunFiles(workspace, run, params.release.tolerance, files[ONNX])
    exports.write_float32()
    exports.write_int8(files[INT8])
    predictors: dict[tuple[str, str], Predictor] = {
        TORCH: lambda inputs: run.model(torch.from_numpy(inputs)).numpy(),
        ONNX: OnnxModel(files[ONNX], torch.get_num_threads()).logits,
        INT8: OnnxModel(files[INT8], torch.get_num_threads()).logits,
    }
    sizes = {variant: file.stat().st_size for variant, file in files.items()}
    # Not the checkpoint's size: that of a frozen run lacks the pretrained weights.
    sizes[TORCH] = sum(tensor.nbytes for tensor in run.model.state_dict().values())
    table, int8 = _measure(predictors, sizes, run, params.benchmark, judged)
    if int8["verdict"] != KEPT:
        files[INT8].unlink()
    return table, int8


def benchmark(workspace: Workspace, params: Task) -> None:
    """Time the best run of each network under PyTorch and ONNX Runtime."""
    choose_device("cpu")  # both runtimes are timed there
    latency, verdicts = [], []
    ranking = pd.DataFrame(read_json(workspace.result("selection.json"))["ranking"])
    best = ranking[~ranking["model"].isin(TEMPLATE_MODELS)].drop_duplicates("model")
    released = read_json(workspace.result("release.json")).values()
    judged = {file["run"]: file["int8"] for file in released if "int8" in file}
    outputs = workspace.model("benchmark"), *map(workspace.result, ["latency.csv", "int8.csv"])
    with atomic_write(*outputs) as (folder, latency_file, verdict_file):
        folder.mkdir()
        for name in best["run"]:
            print(f"Timing {name}", flush=True)
            rows, verdict = compare_runtimes(workspace, name, folder, params, judged.get(name))
            latency += rows
            verdicts.append(verdict)
        write_index(folder, "bundle")  # so that the next run knows which files are its own
        write_csv(latency_file, pd.DataFrame(latency, columns=LATENCY))
        write_csv(verdict_file, pd.DataFrame(verdicts, columns=VERDICT))
