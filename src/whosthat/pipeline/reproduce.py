"""`whosthat run`: reproduce a pipeline or a study, then say what came of it and where it is."""

import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.table import Column, Table

from whosthat.config.data import marked
from whosthat.config.params import load_params, read_yaml
from whosthat.data.sources import MIRROR
from whosthat.errors import WhosthatError
from whosthat.pipeline.definition import refresh_definition, write_definition
from whosthat.pipeline.forking import forking_stages
from whosthat.pipeline.progress import showing_progress
from whosthat.pipeline.repair import repair
from whosthat.pipeline.repository import dvc, stages_of, studies
from whosthat.records import RECORD, drop_resume_files
from whosthat.report.colour import caveats_of, colour_summary
from whosthat.storage import read_json
from whosthat.workspace import Workspace

RUNS_PER_TABLE = 5  # more would be cut off in 80 columns


def prepare_study(default: Workspace, name: str) -> Workspace:
    if not default.has_source:
        raise WhosthatError(
            "a project from `whosthat init` has no studies. Add runs to params.yaml."
        )
    known = studies(default)
    if name not in known:
        choices = f"The studies are: {', '.join(known)}. " if known else ""
        raise WhosthatError(
            f"there is no study `{name}`. {choices}"
            f"To make it, copy params.yaml to pipelines/{name}/params.yaml."
        )
    if name == "default" or not re.fullmatch(r"[\w-]+", name):
        raise WhosthatError(
            f"rename pipelines/{name}: use letters, digits, - and _, not `default`."
        )
    # The parameters are checked first: a copy that DVC cannot resolve breaks every pipeline.
    write_definition(known[name], load_params(known[name].params))
    return known[name]


def _print_scores(workspace: Workspace) -> None:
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


def _withdraw_if_never_run(study: Workspace) -> None:
    """A pipeline without data breaks `dvc pull`."""
    lock = study.root / "dvc.lock"
    if not lock.exists() or set(read_yaml(lock)["stages"]) == {"fingerprint"}:
        study.definition.unlink()
        lock.unlink(missing_ok=True)


def _command_to_try(default: Workspace) -> list[str]:
    if (drawing := default.root / "docs" / "drawing.svg").exists():
        return ["identify", os.path.relpath(drawing)]
    has_web_extra = find_spec("rapidfuzz")
    return ["serve"] if has_web_extra else ["identify", "IMAGE"]


def reproduce(default: Workspace, study: str | None) -> None:
    workspace = default if study is None else prepare_study(default, study)
    if mirror := os.environ.get(MIRROR):  # the stages run in another folder
        os.environ[MIRROR] = str(Path(mirror).expanduser().resolve())
    params = load_params(workspace.params)  # before DVC deletes the first stale output
    if refresh_definition(workspace, params):
        print("params.yaml has gained or lost a section, so dvc.yaml now has other stages.")
    try:
        for path in repair(stages := stages_of(workspace)):
            print(f"{os.path.relpath(path)} differs from dvc.lock, and will be restored or remade.")
        names = [stage.name for stage in stages]
        with showing_progress(names, study is None and "fetch" in names), forking_stages():
            dvc(workspace.root, "repro")
    finally:
        if study is not None:
            _withdraw_if_never_run(workspace)
    # The stage after a run does this too, but is skipped if the run came out the same.
    for record in workspace.root.glob(f"models/**/{RECORD}"):
        drop_resume_files(workspace, record.parent)

    from whosthat.tracking.sync import sync_if_possible  # MLflow's memory can wait for training

    sync_if_possible(workspace)
    if has_silhouettes := "silhouettes" in params.sections:
        _print_scores(workspace)
    if has_silhouettes or params.vlm:
        print(f"\nReport: {os.path.relpath(workspace.result('report.html'))}")
    if has_silhouettes:
        print(f"Model:  {os.path.relpath(workspace.export())}")
    if params.colour:
        colour, _ = params.for_section("colour", workspace)
        if caveats_of(read_json(colour.result("split.json")))[0]:
            _print_scores(colour)
        print("", *colour_summary(colour), sep="\n")
    if params.vlm:
        figures = read_json(workspace.result("vlm.json"))
        print(
            "VLM:    retrieves {retrieval_top1:.1%}, names {naming_accuracy:.1%}".format(**figures)
        )
    print("MLflow: `whosthat ui` serves it")
    if study is None:
        # `make repro` does not activate the environment.
        program = (
            "whosthat" if shutil.which("whosthat") == sys.argv[0] else os.path.relpath(sys.argv[0])
        )
        print(f"\nTry:    {shlex.join([program, *_command_to_try(default)])}")
    else:
        folder = os.path.relpath(workspace.root)
        print(
            f"\nTo share it, commit {folder}/dvc.yaml and {folder}/dvc.lock before pushing:\n"
            f"  git add {folder} && git commit -m 'Run the {study} study' && dvc push"
        )
