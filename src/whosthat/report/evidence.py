"""Everything that the report may draw on: the files that earlier stages recorded."""

import pandas as pd

from whosthat.data.dataset import Dataset
from whosthat.data.shards import Shards
from whosthat.records.files import read_json
from whosthat.records.runs import read_record
from whosthat.records.scores import read_predictions
from whosthat.workspace.layout import Workspace


class Evidence:
    def __init__(self, workspace: Workspace) -> None:
        def table(name: str) -> pd.DataFrame:
            return pd.read_csv(workspace.result(f"{name}.csv"), keep_default_na=False)

        self.dataset = Dataset(workspace)
        self.files = Shards(workspace.data("raw")).manifest
        self.rejected = pd.concat([table("unreadable"), table("no_outline")])
        self.split = read_json(workspace.result("split.json"))
        self.checks = read_json(workspace.result("checks.json"))
        self.selection = read_json(workspace.result("selection.json"))
        self.release = read_json(workspace.result("release.json"))
        self.leaderboard = table("leaderboard")
        self.accuracy_by_iou = table("accuracy_by_iou")
        self.confusions = table("confusions")
        self.twins = table("twins")
        self.latency = table("latency")
        self.int8 = table("int8")

        self.runs: list[str] = [entry["run"] for entry in self.selection["ranking"]]
        self.winner = self.runs[0]
        self.records = {run: read_record(workspace.run(run)) for run in self.runs}
        self.predictions = {
            run: read_predictions(workspace, run).set_index("id") for run in self.runs
        }
