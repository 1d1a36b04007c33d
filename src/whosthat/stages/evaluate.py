"""Predict every test image with one run, and score the predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.evaluation.predictions import predict_tests
from whosthat.evaluation.scores import score_tests
from whosthat.models.checkpoint import load_checkpoint
from whosthat.records.files import sha256_of, write_document
from whosthat.records.runs import read_record, verified_checkpoint
from whosthat.tracking.sync import sync_if_possible
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params, name: str) -> None:
    dataset, record = Dataset(workspace), read_record(workspace.run(name))
    if record.data_digest != dataset.digest:
        raise WhosthatError(f"{name} was trained on other data. Run `dvc repro`.")
    model, _ = load_checkpoint(verified_checkpoint(workspace.run(name)))
    predictions = predict_tests(model, dataset)
    scores = {"run": name, "model": record.recipe["model"], "seed": record.recipe["seed"]}
    scores |= {"record": record.digest, "validation": record.validation}
    scores["tests"] = score_tests(predictions, params.evaluate)
    with publishing(workspace.predictions(name), workspace.scores(name)) as (table, summary):
        predictions.to_parquet(table, index=False)
        write_document(summary, "scores", scores | {"predictions": sha256_of(table)})
    sync_if_possible(workspace)
    # DVC has now stored the run. Until here, a kill would have cost all of its epochs.
    workspace.resume_file(record.fingerprint).unlink(missing_ok=True)
