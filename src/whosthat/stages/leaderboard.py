"""Put all runs' scores in one table, and diagnose their mistakes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.shards import Shards
from whosthat.evaluation.leaderboard import leaderboard, write_metrics
from whosthat.evaluation.scores import accuracy_by_iou, confused_pairs, score_tests
from whosthat.evaluation.twins import twin_species
from whosthat.records.files import write_csv
from whosthat.records.scores import read_predictions, read_scores
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import keep_only, publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["run"]).reset_index("run")


def run(workspace: Workspace, params: Params) -> None:
    guests = params.vlm.silhouettes if params.vlm else {}
    keep_only(workspace.result("predictions"), [*params.train, *guests])
    keep_only(workspace.result("scores"), params.train)
    scores = [read_scores(workspace, name) for name in params.train]
    predictions = {name: read_predictions(workspace, name) for name in params.train}
    settings, rows = params.leaderboard, list(scores)
    for name in guests:  # each sits a subset of one test, and every run is scored on that too
        own = pd.read_parquet(workspace.predictions(name))
        test = f"withheld-clean-{len(own)}"
        sitting = [({"run": name, "model": "vlm", "seed": 0}, own)]
        sitting += [(run, predictions[run["run"]].merge(own["id"])) for run in scores]
        for entry, table in sitting:  # as groups of one, so that no hits still leave some doubt
            tests = {test: table.assign(group=table["id"])}
            rows.append(entry | {"tests": score_tests(tests, params.evaluate)})
    tables = {
        "leaderboard.csv": leaderboard(rows).drop_duplicates(["run", "test"]),
        "accuracy_by_iou.csv": _stacked({n: accuracy_by_iou(p) for n, p in predictions.items()}),
        "confusions.csv": _stacked(
            {n: confused_pairs(p, settings.confused_pairs) for n, p in predictions.items()}
        ),
        "twins.csv": twin_species(Shards(workspace.data("silhouettes")), settings.twin_iou),
    }
    with publishing(*map(workspace.result, ["metrics", *tables])) as (metrics, *drafts):
        write_metrics(metrics, scores)
        for draft, table in zip(drafts, tables.values(), strict=True):
            write_csv(draft, table)
