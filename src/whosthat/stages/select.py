"""Rank the runs on validation data. The winner is copied, so that only a new one is refitted."""

from __future__ import annotations

import shutil
from statistics import fmean
from typing import TYPE_CHECKING

import pandas as pd

from whosthat.records.files import write_csv, write_json
from whosthat.records.runs import read_record, verified_checkpoint
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import keep_only, publishing

if TYPE_CHECKING:
    from whosthat.config.params import TaskParams


def run(workspace: Workspace, params: TaskParams) -> None:
    keep_only(workspace.model("runs"), params.train)
    records = [read_record(workspace.run(name)) for name in sorted(params.train)]
    ranking = [
        {
            "run": record.name,
            "model": record.recipe["model"],
            "validation": fmean(record.validation[name] for name in params.select.validate_on),
        }
        for record in records
    ]
    ranking.sort(key=lambda entry: -entry["validation"])
    winner = verified_checkpoint(workspace.run(ranking[0]["run"])).parent
    curves = pd.DataFrame({"run": r.name, **epoch} for r in records for epoch in r.history)
    deciding = [f"val/{name}/macro_top1" for name in params.select.validate_on]
    curves["validation"] = curves[deciding].mean(axis=1)
    outputs = map(workspace.result, ["selection.json", "curves.csv"])
    with publishing(workspace.model("selected"), *outputs) as (selected, summary, history):
        shutil.copytree(winner, selected, copy_function=shutil.copyfile)
        write_json(summary, {"validate_on": params.select.validate_on, "ranking": ranking})
        write_csv(history, curves)
    print(f"{winner.name} wins on validation data, with {ranking[0]['validation']:.1%}.")
