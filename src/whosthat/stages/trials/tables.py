"""One table that sets some runs side by side, whether trials or not."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.evaluation.comparisons import differences, overlap_audit
from whosthat.evaluation.leaderboard import leaderboard
from whosthat.evaluation.parts import validation_by_part
from whosthat.models.checkpoint import load_checkpoint
from whosthat.records.files import write_csv
from whosthat.records.runs import verified_checkpoint
from whosthat.records.scores import read_predictions, read_scores
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import keep_only, publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params, name: str) -> None:
    assert params.trials
    table, trials, main = params.trials.tables[name], params.trials.train, Workspace(workspace.root)
    for folder in (workspace.model("runs"), *map(workspace.result, ["predictions", "scores"])):
        keep_only(folder, trials)
    homes = {run: workspace if run in trials else main for run in table.names}

    def predictions(runs: list[str]) -> dict[str, pd.DataFrame]:
        return {run: read_predictions(homes[run], run) for run in runs}

    def dataset(run: str) -> SilhouetteSet:
        return SilhouetteSet(main.on_split(trials[run].split if run in trials else None))

    def audit(run: str) -> dict[str, float]:
        return overlap_audit(read_predictions(homes[run], run), dataset(run))

    def validated(run: str) -> pd.DataFrame:
        model, _ = load_checkpoint(verified_checkpoint(homes[run].run(run)))
        return validation_by_part(run, model, dataset(run))

    if table.kind == "tests":
        rows = leaderboard([read_scores(homes[run], run) for run in table.runs])
    elif table.kind == "validation":
        rows = pd.concat(map(validated, table.runs))
    elif table.kind == "overlap":
        rows = pd.DataFrame({"run": run, **audit(run)} for run in table.runs)
    else:
        rows = pd.concat(
            differences(predictions(pair.runs), predictions(pair.against), params.evaluate)
            for pair in table.pairs
        )
    with publishing(workspace.result(f"{name}.csv")) as (draft,):
        write_csv(draft, rows)
