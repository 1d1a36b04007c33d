"""What a run leaves behind: its record, its scores and its predictions.

A record holds no run id, time, path or hash of the code, so the same training gives the same bytes.
"""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from whosthat.config.data import COPIED_LEAKED
from whosthat.config.training import Recipe
from whosthat.storage import (
    atomic_write,
    digest_of,
    own_document,
    read_document,
    remove_files,
    sha256_of,
    verify,
    write_document,
)
from whosthat.workspace import Workspace

RECORD, CHECKPOINT = "record.json", "checkpoint.safetensors"
ALONE = "/network"  # after a run's name: its scores without its templates

History = list[dict[str, float]]  # an entry for each epoch


def honest_scores(validation: dict[str, float]) -> dict[str, float]:
    return {name: score for name, score in validation.items() if name != COPIED_LEAKED}


def honest_mean(validation: dict[str, float]) -> float:
    return fmean(honest_scores(validation).values())


def run_key(name: str, recipe: Recipe, data_digest: str) -> str:
    """Names a run before it has trained. Other code or hardware may give it other weights."""
    return digest_of([name, recipe.model_dump(mode="json"), data_digest])


@dataclass(frozen=True)
class RunRecord:
    name: str
    recipe: Recipe
    data_digest: str
    refit: bool
    parameters: int
    training_images: int
    checks: dict[str, Any]
    history: History
    selected_epoch: int
    validation: dict[str, float]  # macro top-1 of the selected checkpoint, by validation set
    artifacts: dict[str, str]  # file name to SHA-256
    digest: str = field(default="", compare=False)  # of the stored file, once there is one

    @property
    def key(self) -> str:
        return run_key(self.name, self.recipe, self.data_digest)


def write_record(folder: Path, record: RunRecord) -> None:
    content = vars(record) | {"recipe": record.recipe.model_dump(mode="json")}
    del content["digest"]
    write_document(folder / RECORD, "run", content)


def read_record(folder: Path) -> RunRecord:
    document = read_document(folder / RECORD, "run")
    if document["version"] == 1:  # it had one frozen model
        document["recipe"]["frozen"] = document["recipe"]["model"] == "dinov2"
    document["recipe"] = Recipe.model_validate(document["recipe"])
    return RunRecord(**{each.name: document[each.name] for each in fields(RunRecord)})


def verified_checkpoint(folder: Path, record: RunRecord | None = None) -> Path:
    verify(folder / CHECKPOINT, (record or read_record(folder)).artifacts[CHECKPOINT])
    return folder / CHECKPOINT


def copy_run(source: Path, target: Path) -> None:
    with atomic_write(target / CHECKPOINT, target / RECORD) as (checkpoint, record):
        shutil.copyfile(verified_checkpoint(source), checkpoint)
        shutil.copyfile(source / RECORD, record)


def read_scores(workspace: Workspace, run: str) -> dict[str, Any]:
    return read_document(workspace.scores(run), "scores")


def score_table(runs: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"run": run["run"] + suffix, "model": run["model"], "seed": run["seed"], **test}
        for run in runs
        for key, suffix in (("tests", ""), ("network_alone", ALONE))
        for test in run.get(key, [])
    )


def read_predictions(workspace: Workspace, run: str) -> pd.DataFrame:
    verify(workspace.predictions(run), read_scores(workspace, run)["predictions"])
    table = pd.read_parquet(workspace.predictions(run))
    if "leaked" in table and "nearest" not in table:  # in colour, release 0.4.1 stored none
        mistakes = table.query("not leaked and guess_1 != label").index
        table["nearest"] = pd.Series([[]] * len(mistakes), mistakes, object)
    return table


def drop_resume_files(workspace: Workspace, run: Path) -> None:
    """For a run that DVC has stored. Until it has, a kill would cost all of its epochs."""
    if own_document(run / RECORD, "run"):
        for file in workspace.training_state("").glob(f"{read_record(run).key}-*.resume"):
            file.unlink(missing_ok=True)


def _has_left(document: dict[str, Any], key: str, name: str, runs: Collection[str]) -> bool:
    """Our files hold their run's name, so a copy under another name is the user's."""
    return name not in runs and document.get(key) == name


def remove_other_runs(workspace: Workspace, runs: Collection[str]) -> None:
    """Drop the checkpoints of runs that have left `params.yaml`; DVC's cache still has them.

    Stages depend on the whole folder, so a leftover would make every other clone look stale.
    """
    for folder in sorted(workspace.model("runs").glob("*/")):
        if _has_left(own_document(folder / RECORD, "run"), "name", folder.name, runs):
            print(f"Removing the run {folder.name}: it is not in params.yaml.")
            remove_files(folder, [CHECKPOINT, RECORD])


def remove_other_scores(workspace: Workspace, runs: Collection[str]) -> None:
    """The same for scores, metrics and predictions."""
    for path in sorted(workspace.result("scores").glob("*.json")):
        if _has_left(scores := own_document(path, "scores"), "run", path.stem, runs):
            print(f"Removing the scores of {path.stem}: it is not in params.yaml.")
            predictions = workspace.predictions(path.stem)
            if predictions.is_file() and sha256_of(predictions) == scores["predictions"]:
                predictions.unlink()
            workspace.metrics(path.stem).unlink(missing_ok=True)
            path.unlink()
