"""One run's prediction for each test image. Every reported score is computed from that table."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from whosthat.config.data import COPIED, marked
from whosthat.config.params import Task
from whosthat.data.dataset import Dataset
from whosthat.evaluation.inspection import SAME_OBJECT, centred, condensed, nearest, suspect_labels
from whosthat.evaluation.scores import score_tests
from whosthat.metrics import guess_columns, ranked_guesses
from whosthat.models.checkpoint import ModelCard
from whosthat.models.classifier import Classifier
from whosthat.models.familiarity import embeddings
from whosthat.models.inference import Run, logit_batches, variant_batches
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


def _beside_training(run: Run, predictions: pd.DataFrame) -> pd.DataFrame:
    """How near each test picture is to training, and for the surest mistakes, to which pictures."""
    honest = predictions[~predictions["leaked"]]
    tested, trained = (
        embeddings(run, rows) for rows in (honest.index.to_numpy(), run.training_rows)
    )
    likeness, rows = nearest(centred(tested, trained), centred(trained, trained), NEAREST)
    ids = run.dataset.images["id"].to_numpy()[run.training_rows[rows]]
    worst = honest[honest["guess_1"] != honest["label"]].nlargest(MISTAKES, "probability")
    return predictions.assign(
        nearest=pd.Series(ids.tolist(), honest.index).loc[worst.index],
        same_object=pd.Series(likeness[:, 0] > SAME_OBJECT, honest.index).reindex(
            predictions.index, fill_value=False
        ),
    )


def _suspects(run: Run) -> list[dict[str, Any]] | str:
    if run.record.recipe.has_epochs:
        return "a network that trains has learnt its wrong labels too"
    batches = logit_batches(run.model.encoder, run.dataset, run.training_rows)
    found = suspect_labels(
        torch.cat([*map(condensed, batches)]), run.dataset.images.iloc[run.training_rows]
    )
    return found if isinstance(found, str) else found[:MISTAKES]


def evaluate(workspace: Workspace, params: Task, name: str) -> None:
    run = Run.load(workspace, workspace.run(name))
    inspected = {}
    with run.predicting(workspace) as ready:
        tables = predict_tests(ready.model, ready.dataset, run.card)
        if run.dataset.colour:
            tables[""] = _beside_training(ready, tables[""])
            inspected = {"suspect_labels": _suspects(ready)}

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
        write_document(summary, "scores", scores | inspected | {"predictions": sha256_of(table)})
    if record.recipe.split is None:  # `dvc metrics show` gives each file a row
        figures = {"validation": round(honest_mean(record.validation), 5)}
        with atomic_write(workspace.metrics(name)) as (draft,):
            write_json(draft, figures | {marked(t["test"]): t["macro_top1"] for t in tests})
    drop_resume_files(workspace, workspace.run(name))
