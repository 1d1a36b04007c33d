"""`whosthat run`: reproduce a pipeline, then say what came of it and where it is."""

import os
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.table import Column, Table

from whosthat.config.loading import load_params
from whosthat.config.params import Params
from whosthat.data.sources import MIRROR
from whosthat.project.repair import repair
from whosthat.project.repository import dvc, ensure_git
from whosthat.project.studies import prepare_study
from whosthat.records.files import read_json
from whosthat.records.names import marked
from whosthat.records.runs import RECORD, drop_resume_files
from whosthat.workspace.layout import Workspace

RUNS_PER_TABLE = 5  # more would be cut off in 80 columns


def _print_results(workspace: Workspace) -> None:
    board = pd.read_csv(workspace.result("leaderboard.csv"), keep_default_na=False)
    runs = [entry["run"] for entry in read_json(workspace.result("selection.json"))["ranking"]]
    scores = board.pivot(index="test", columns="run", values="macro_top1")
    for first in range(0, len(runs), RUNS_PER_TABLE):
        shown = runs[first : first + RUNS_PER_TABLE]
        columns = [Column(run, justify="right", overflow="fold") for run in shown]
        title = None if first else f"Macro top-1: {workspace.task}"
        table = Table(Column("Test", no_wrap=True), *columns, title=title, box=None)
        for test in board["test"].unique():
            table.add_row(marked(test), *(f"{scores.at[test, run]:.1%}" for run in shown))
        Console().print("", table)
    print()
    print(f"Report:  {os.path.relpath(workspace.result('report.html'))}")
    print(f"Model:   {os.path.relpath(workspace.export())}")


def reproduce(default: Workspace, study: str | None) -> None:
    workspace = default if study is None else prepare_study(default, study)
    if mirror := os.environ.get(MIRROR):  # the stages run in another folder
        os.environ[MIRROR] = str(Path(mirror).expanduser().resolve())
    params = load_params(workspace.params)  # before DVC deletes the first stale output
    ensure_git(default.root)
    try:
        for path in repair(workspace):
            print(f"{os.path.relpath(path)} differs from dvc.lock, and will be restored or remade.")
        dvc(workspace.root, "repro")
    finally:
        if study is not None and not (workspace.root / "dvc.lock").exists():
            (workspace.root / "dvc.yaml").unlink()  # a pipeline that never ran breaks `dvc pull`
    # The stage after a run does this too, but is skipped if the run came out the same.
    drop_resume_files(
        workspace, (file.parent for file in workspace.root.glob(f"models/**/{RECORD}"))
    )

    from whosthat.tracking.sync import sync_if_possible  # MLflow's memory can wait for training

    sync_if_possible(workspace)
    if has_silhouettes := isinstance(params, Params):
        _print_results(workspace)
    if isinstance(params, Params) and params.trials and params.trials.tables:
        print(f"Trials:  {os.path.relpath(workspace.trials().result(''))}")
    if params.colour:
        _print_results(workspace.colour(has_silhouettes))
    if isinstance(params, Params) and params.vlm:
        figures = read_json(workspace.result("vlm.json"))
        print(
            "VLM:     retrieves {retrieval_top1:.1%}, names {naming_accuracy:.1%}".format(**figures)
        )
    print("MLflow:  `whosthat ui` serves it on http://127.0.0.1:5000")
    if study is not None:
        folder = os.path.relpath(workspace.root)
        print(
            f"\nTo share it, commit {folder}/dvc.yaml and {folder}/dvc.lock before pushing:\n"
            f"  git add {folder} && git commit -m 'Run the {study} study' && dvc push"
        )
