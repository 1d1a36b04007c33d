"""Predict every test image with one run, and score the predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from whosthat.data.tasks import open_dataset
from whosthat.errors import WhosthatError
from whosthat.evaluation.predictions import predict_tests
from whosthat.evaluation.scores import score_tests
from whosthat.models.checkpoint import load_checkpoint
from whosthat.records.files import sha256_of, write_document
from whosthat.records.runs import drop_resume_files, read_record, verified_checkpoint
from whosthat.tracking.sync import sync_if_possible
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import TaskParams


def run(workspace: Workspace, params: TaskParams, name: str) -> None:
    record = read_record(workspace.run(name))
    dataset = open_dataset(workspace, record.recipe)
    if record.data_digest != dataset.digest:
        raise WhosthatError(f"{name} was trained on other data. Run `dvc repro`.")
    model, card = load_checkpoint(verified_checkpoint(workspace.run(name)))
    predictions, *alone = predict_tests(model, dataset, card.temperature)

    def scored(table: pd.DataFrame) -> list[dict[str, Any]]:
        by_row = table.set_axis(dataset.images.index[dataset.images["split"] == "test"])
        tests = {test: by_row.loc[rows] for test, rows in dataset.sets("test").items()}
        return score_tests(tests, params.evaluate)

    scores = {"run": name, "model": record.recipe["model"], "seed": record.recipe["seed"]}
    scores |= {"record": record.digest, "validation": record.validation}
    scores["tests"] = scored(predictions)
    if alone:
        scores["network_alone"] = scored(*alone)
    with publishing(workspace.predictions(name), workspace.scores(name)) as (table, summary):
        predictions.to_parquet(table, index=False)
        write_document(summary, "scores", scores | {"predictions": sha256_of(table)})
    sync_if_possible(workspace)
    drop_resume_files(workspace, [workspace.run(name)])
