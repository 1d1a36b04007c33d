"""One run's prediction for each test image. Every reported score is computed from that table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from whosthat.config.data import COPIED, marked
from whosthat.config.params import Task
from whosthat.data.dataset import Dataset
from whosthat.evaluation.scores import score_tests
from whosthat.metrics import guess_columns, ranked_guesses
from whosthat.models.checkpoint import ModelCard
from whosthat.models.classifier import Classifier
from whosthat.models.familiarity import embeddings
from whosthat.models.inference import Run, variant_batches
from whosthat.records import ALONE, drop_resume_files, honest_mean
from whosthat.storage import atomic_write, sha256_of, write_document, write_json
from whosthat.workspace import Workspace

MISTAKES, NEAREST = 500, 3


def _described(images: pd.DataFrame, colour: bool) -> pd.DataFrame:
    """The columns that a table of predictions takes from the split table."""
    table, is_copy = images[["id", "label", "tier", "split"]], images["role"] == COPIED
    if colour:
        tier = table["tier"].mask(is_copy, COPIED)
        return table.assign(tier=tier, group=images["group"], leaked=is_copy)
    return table.assign(side=images["parent_split"]).join(images[["far", "nearest_iou"]])


def predict_tests(model: Classifier, dataset: Dataset, card: ModelCard) -> dict[str, pd.DataFrame]:
    """A table for each of the model's variants, indexed by row of the data set."""
    rows = np.flatnonzero(dataset.images["split"] == "test")
    guesses, confidences = list[dict[str, np.ndarray]](), []
    for variants in variant_batches(model, dataset, rows):
        guesses.append({name: ranked_guesses(logits) for name, logits in variants.items()})
        confidences.append(softmax(variants[""] / card.temperature, axis=-1).max(axis=-1))
    images, tables = _described(dataset.images.iloc[rows], bool(dataset.colour)), {}
    for name in guesses[0]:
        ranked = np.concatenate([batch[name] for batch in guesses])
        tables[name] = images.assign(**guess_columns(ranked, card.labels))
    return tables | {"": tables[""].assign(probability=np.concatenate(confidences))}


def _nearest_in_training(run: Run, predictions: pd.DataFrame) -> pd.Series:
    """For the surest mistakes: the ids of the training pictures that look most like them."""
    wrong = predictions[~predictions["leaked"] & (predictions["guess_1"] != predictions["label"])]
    rows, trained = wrong.nlargest(MISTAKES, "probability").index.to_numpy(), run.training_rows
    if not rows.size:
        return pd.Series(dtype=object)
    ours, theirs = embeddings(run, rows), embeddings(run, trained)
    nearest = (ours @ theirs.T).topk(min(NEAREST, len(trained))).indices.numpy()
    return pd.Series(run.dataset.images["id"].to_numpy()[trained[nearest]].tolist(), rows)


def evaluate(workspace: Workspace, params: Task, name: str) -> None:
    run = Run.load(workspace, workspace.run(name))
    with run.predicting(workspace) as ready:
        tables = predict_tests(ready.model, ready.dataset, run.card)
        if run.dataset.colour:
            tables[""]["nearest"] = _nearest_in_training(ready, tables[""])

    def scored(table: pd.DataFrame) -> list[dict[str, Any]]:
        tests = {test: table.loc[rows] for test, rows in run.dataset.sets("test").items()}
        return score_tests(tests, params.evaluate)

    record, tests = run.record, scored(tables[""])
    scores = {"run": name, "model": record.recipe.model, "seed": record.recipe.seed}
    scores |= {"record": record.digest, "validation": record.validation, "tests": tests}
    if ALONE in tables:
        scores["network_alone"] = scored(tables[ALONE])
    with atomic_write(workspace.predictions(name), workspace.scores(name)) as (table, summary):
        tables[""].to_parquet(table, index=False)
        write_document(summary, "scores", scores | {"predictions": sha256_of(table)})
    if record.recipe.split is None:  # `dvc metrics show` gives each file a row
        figures = {"validation": round(honest_mean(record.validation), 5)}
        with atomic_write(workspace.metrics(name)) as (draft,):
            write_json(draft, figures | {marked(t["test"]): t["macro_top1"] for t in tests})
    drop_resume_files(workspace, workspace.run(name))
