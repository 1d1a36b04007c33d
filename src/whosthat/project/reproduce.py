"""`whosthat run`: reproduce a pipeline, then say what came of it and where it is."""

import os

import pandas as pd
from rich.console import Console
from rich.table import Column, Table

from whosthat.config.params import load_params
from whosthat.project.repair import repair
from whosthat.project.repository import dvc, ensure_git
from whosthat.project.studies import prepare_study
from whosthat.records.files import read_json
from whosthat.records.runs import RECORD, read_record
from whosthat.workspace.layout import Workspace


def _print_leaderboard(workspace: Workspace) -> None:
    board = pd.read_csv(workspace.result("leaderboard.csv"), keep_default_na=False)
    runs = [entry["run"] for entry in read_json(workspace.result("selection.json"))["ranking"]]
    scores = board.pivot(index="test", columns="run", values="macro_top1")
    columns = [Column(run, justify="right") for run in runs]
    table = Table("Test", *columns, title="Macro top-1", box=None)
    for test in board["test"].unique():
        table.add_row(test, *(f"{scores.at[test, run]:.1%}" for run in runs))
    Console().print("", table, "")


def _forget_finished_training(workspace: Workspace) -> None:
    """The stage after a run does this too, but is skipped if the run came out the same."""
    for record in (workspace.root / "models").glob(f"**/{RECORD}"):
        workspace.resume_file(read_record(record.parent).fingerprint).unlink(missing_ok=True)


def reproduce(default: Workspace, study: str | None) -> None:
    workspace = default if study is None else prepare_study(default, study)
    load_params(workspace.params)  # before DVC deletes the first stale output
    ensure_git(default.root)
    try:
        for path in repair(workspace):
            print(f"{os.path.relpath(path)} differs from dvc.lock, and will be restored or remade.")
        dvc(workspace.root, "repro")
    finally:
        if study is not None and not (workspace.root / "dvc.lock").exists():
            (workspace.root / "dvc.yaml").unlink()  # a pipeline that never ran breaks `dvc pull`
    _forget_finished_training(workspace)

    from whosthat.tracking.sync import sync_if_possible  # MLflow's memory can wait for training

    sync_if_possible(workspace)
    _print_leaderboard(workspace)
    print(f"Report:  {os.path.relpath(workspace.result('report.html'))}")
    print(f"Model:   {os.path.relpath(workspace.model('silhouette.onnx'))}")
    print("MLflow:  `make ui` or `whosthat ui` serves it on http://127.0.0.1:5000")
    if study is not None:
        folder = os.path.relpath(workspace.root)
        print(
            f"\nTo share it, commit {folder}/dvc.yaml and {folder}/dvc.lock before pushing:\n"
            f"  git add {folder} && git commit -m 'Run the {study} study' && dvc push"
        )
