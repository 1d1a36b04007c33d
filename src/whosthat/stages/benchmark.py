"""Time the best run of each network under PyTorch and ONNX Runtime."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.tasks import open_dataset
from whosthat.deploy.comparison import compare_runtimes
from whosthat.records.files import read_json, write_csv
from whosthat.records.names import TEMPLATE_MODELS
from whosthat.records.runs import read_record
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import TaskParams

LATENCY = ["model", "runtime", "precision", "batch", "threads", "p50_ms", "p95_ms", "images_per_s"]
LATENCY += ["megabytes", "top1"]
VERDICT = ["model", "run", "speedup", "validation_loss", "verdict"]


def run(workspace: Workspace, params: TaskParams) -> None:
    latency, verdicts = [], []
    ranking = pd.DataFrame(read_json(workspace.result("selection.json"))["ranking"])
    best = ranking[~ranking["model"].isin(TEMPLATE_MODELS)].drop_duplicates("model")
    outputs = workspace.model("benchmark"), *map(workspace.result, ["latency.csv", "int8.csv"])
    with publishing(*outputs) as (folder, latency_file, verdict_file):
        folder.mkdir()
        for name in best["run"]:
            print(f"Timing {name}", flush=True)
            dataset = open_dataset(workspace, read_record(workspace.run(name)).recipe)
            rows, verdict = compare_runtimes(
                workspace.run(name), folder, dataset, params.benchmark, params.release.tolerance
            )
            latency += rows
            verdicts.append(verdict)
        write_csv(latency_file, pd.DataFrame(latency, columns=LATENCY))
        write_csv(verdict_file, pd.DataFrame(verdicts, columns=VERDICT))
