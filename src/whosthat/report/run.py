"""One run's plots and page of mistakes, which MLflow shows as its artifacts."""

from pathlib import Path

import pandas as pd

from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.records import RunRecord, read_predictions, read_scores
from whosthat.report.charts import as_png, curve_charts, scores_chart
from whosthat.report.mistakes import worst_mistakes
from whosthat.report.page import render
from whosthat.workspace import Workspace

MISTAKES = 60


def draw_run(workspace: Workspace, record: RunRecord, folder: Path) -> None:
    name = record.name
    dataset = Dataset(workspace.on_split(record.recipe.split), verify_shards=False)
    if dataset.digest != record.data_digest:
        raise WhosthatError(f"{name} was trained on other data.")
    worst = worst_mistakes(dataset, read_predictions(workspace, name).set_index("id"), MISTAKES)
    page = render("run.html", name=name, test=dataset.main_test, worst=worst)
    (folder / "plots").mkdir(parents=True)
    (folder / "mistakes.html").write_text(page, encoding="utf-8")
    scores = pd.DataFrame(read_scores(workspace, name)["tests"]).assign(run=name)
    charts = {"tests": scores_chart(scores, [name])} | curve_charts({name: record})
    for title, chart in charts.items():
        if chart.has_data():
            (folder / "plots" / f"{title}.png").write_bytes(as_png(chart))
