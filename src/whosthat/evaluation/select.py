"""Ranks the runs on validation data. The winner is copied, so that only a new one is refitted."""

from __future__ import annotations

from statistics import fmean
from typing import Any

import pandas as pd

from whosthat.config.params import Task
from whosthat.config.results import SelectSettings
from whosthat.records import copy_run, read_record, remove_other_runs
from whosthat.storage import atomic_write, write_csv, write_json
from whosthat.workspace import Workspace


def select(workspace: Workspace, params: Task) -> None:
    settings: SelectSettings = params.select
    remove_other_runs(workspace, params.train)
    records = [read_record(workspace.run(name)) for name in sorted(params.train)]
    ranking: list[dict[str, Any]] = [
        {
            "run": record.name,
            "model": record.recipe.model,
            "validation": fmean(record.validation[name] for name in settings.validate_on),
        }
        for record in records
    ]
    ranking.sort(key=lambda entry: -entry["validation"])
    winner = workspace.run(ranking[0]["run"])
    curves = pd.DataFrame({"run": r.name, **epoch} for r in records for epoch in r.history)
    deciding = [f"val/{name}/macro_top1" for name in settings.validate_on]
    curves["validation"] = curves[deciding].mean(axis=1)
    copy_run(winner, workspace.model("selected"))
    outputs = map(workspace.result, ["selection.json", "curves.csv"])
    with atomic_write(*outputs) as (summary, history):
        write_json(summary, {"validate_on": settings.validate_on, "ranking": ranking})
        write_csv(history, curves)
    print(f"{winner.name} wins on validation data, with {ranking[0]['validation']:.1%}.")
