"""What both reports draw on: the files that earlier stages recorded."""

import pandas as pd

from whosthat.records.files import MISREAD, read_json
from whosthat.records.runs import read_record
from whosthat.records.scores import read_predictions
from whosthat.workspace.layout import Workspace

TEXT_COLUMNS = dict.fromkeys(["run", "label", "guess", "file"], str)  # a class may be called 007


def read_table(workspace: Workspace, name: str) -> pd.DataFrame:
    """Without the apostrophes that keep a spreadsheet from misreading a cell."""
    table = pd.read_csv(workspace.result(f"{name}.csv"), keep_default_na=False, dtype=TEXT_COLUMNS)
    return table.replace(f"^'({MISREAD})", r"\1", regex=True)


class RunEvidence:
    def __init__(self, workspace: Workspace) -> None:
        self.split, self.checks, self.selection, self.release = (
            read_json(workspace.result(f"{name}.json"))
            for name in ("split", "checks", "selection", "release")
        )
        self.leaderboard, self.confusions, self.latency, self.int8 = (
            read_table(workspace, name) for name in ("leaderboard", "confusions", "latency", "int8")
        )
        self.scores = {(row.run, row.test): row for row in self.leaderboard.itertuples()}
        self.runs: list[str] = [entry["run"] for entry in self.selection["ranking"]]
        self.winner = self.runs[0]
        self.records = {run: read_record(workspace.run(run)) for run in self.runs}
        self.predictions = {
            run: read_predictions(workspace, run).set_index("id") for run in self.runs
        }
