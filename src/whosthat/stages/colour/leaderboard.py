"""Put all runs' scores in one table, with each class's figures, the confusions and calibration."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.evaluation import classes
from whosthat.evaluation.leaderboard import leaderboard, write_metrics
from whosthat.records.files import write_csv
from whosthat.records.names import COPIED, UNSEEN
from whosthat.records.scores import read_predictions, read_scores
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import keep_only, publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourParams

DIAGNOSES = {
    "averages.csv": classes.averages,
    "classes.csv": classes.class_scores,
    "confusions.csv": classes.confusions,
    "calibration.csv": classes.calibration,
}


def run(workspace: Workspace, params: ColourParams) -> None:
    for folder in ("predictions", "scores"):
        keep_only(workspace.result(folder), params.train)
    scores = [read_scores(workspace, name) for name in params.train]
    tests = {
        (name, COPIED if leaked else UNSEEN, leaked): test
        for name in params.train
        for leaked, test in read_predictions(workspace, name).groupby("leaked")
    }
    tables, keys = {"leaderboard.csv": leaderboard(scores)}, ["run", "test", "leaked"]
    for file, diagnose in DIAGNOSES.items():
        parts = {key: diagnose(test) for key, test in tests.items()}
        tables[file] = pd.concat(parts, names=keys).reset_index(keys)
    with publishing(*map(workspace.result, ["metrics", *tables])) as (metrics, *drafts):
        write_metrics(metrics, scores)
        for draft, table in zip(drafts, tables.values(), strict=True):
            write_csv(draft, table)
