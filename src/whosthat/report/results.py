"""What every report draws on: the files that the stages recorded."""

from typing import Any

import pandas as pd

from whosthat.config.results import ReportSettings
from whosthat.data.dataset import Dataset
from whosthat.records import read_predictions, read_record
from whosthat.report.charts import as_html, curve_charts, scores_chart
from whosthat.report.page import render
from whosthat.storage import MISREAD, read_json
from whosthat.workspace import Workspace

TEXT_COLUMNS = dict.fromkeys(["run", "label", "guess", "file"], str)  # a class may be called 007


def read_table(workspace: Workspace, name: str) -> pd.DataFrame:
    """Without the apostrophes that keep a spreadsheet from misreading a cell."""
    table = pd.read_csv(workspace.result(f"{name}.csv"), keep_default_na=False, dtype=TEXT_COLUMNS)
    return table.replace(f"^'({MISREAD})", r"\1", regex=True)


class ReportData:
    def __init__(
        self, workspace: Workspace, settings: ReportSettings, is_timed: bool = True
    ) -> None:
        self.dataset, self.notes = Dataset(workspace), settings.notes
        self.split, self.checks, self.selection, self.release = (
            read_json(workspace.result(f"{name}.json"))
            for name in ("split", "checks", "selection", "release")
        )
        self.leaderboard, self.confusions = (
            read_table(workspace, name) for name in ("leaderboard", "confusions")
        )
        self.latency, self.int8 = (
            read_table(workspace, name) if is_timed else None for name in ("latency", "int8")
        )
        self.scores = {(row.run, row.test): row for row in self.leaderboard.itertuples()}
        self.runs: list[str] = [entry["run"] for entry in self.selection["ranking"]]
        self.winner = self.runs[0]
        self.records = {run: read_record(workspace.run(run)) for run in self.runs}
        self.predictions = {
            run: read_predictions(workspace, run).set_index("id") for run in self.runs
        }


def render_report(template: str, data: ReportData, **values: Any) -> str:
    return render(
        template,
        **vars(data),
        scores_chart=as_html(scores_chart(data.leaderboard, data.runs)),
        curves_chart=as_html(*curve_charts(data.records).values()),
        **values,
    )
