"""What every report draws on: the files that the stages recorded, and charts of all runs.

A run has the same colour in every chart.
"""

import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.typing import ColorType

from whosthat.config.data import marked
from whosthat.config.results import ReportSettings
from whosthat.data.dataset import Dataset
from whosthat.records import read_predictions, read_record
from whosthat.report.page import embedded, render
from whosthat.storage import MISREAD, read_json
from whosthat.workspace import Workspace

TEXT_COLUMNS = dict.fromkeys(["run", "label", "guess", "file"], str)  # a class may be called 007
# Matplotlib's usual ten, and then their pale versions.
COLOURS = [*color_sequences["tab20"][::2], *color_sequences["tab20"][1::2]]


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


def colour_of(place: int) -> ColorType:
    return COLOURS[place % len(COLOURS)]


def panels_of(count: int, height: float = 3.5) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.25)
        panel.set_axisbelow(True)
    return figure, panels


def as_accuracy(panel: Axes, title: str) -> None:
    panel.set(title=title, ylim=(0, 1.03))
    panel.yaxis.set_major_formatter(PercentFormatter(1))


def finish(figure: Figure, legend_from: Axes) -> str:
    handles, labels = legend_from.get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130, metadata={"Software": None})
    return embedded(file.getvalue())


def scores_chart(data: ReportData) -> str:
    figure, (panel,) = panels_of(1)
    tests, width = data.leaderboard["test"].unique(), 0.8 / len(data.runs)
    for place, run in enumerate(data.runs):
        rows = data.leaderboard[data.leaderboard["run"] == run].set_index("test").loc[tests]
        score = rows["macro_top1"]
        errors = np.maximum([score - rows["ci_low"], rows["ci_high"] - score], 0)
        positions = np.arange(len(tests)) - 0.4 + width * (place + 0.5)
        panel.bar(positions, score, width, yerr=errors, label=run, color=colour_of(place))
    panel.set_xticks(range(len(tests)), [marked(test).replace("-", "\n", 1) for test in tests])
    as_accuracy(panel, "Macro top-1, with 95% intervals")
    return finish(figure, panel)


def curves_chart(data: ReportData, sets: list[str]) -> str:
    figure, (losses, *panels) = panels_of(1 + len(sets))
    losses.set_title("Training loss")
    for place, (run, record) in enumerate(data.records.items()):
        history, colour = pd.DataFrame(record.history).set_index("epoch"), colour_of(place)
        if "train/loss" in history:
            losses.plot(history["train/loss"], ".-", color=colour)
        for panel, name in zip(panels, sets, strict=True):
            if name not in record.validation:
                continue
            scores = history[f"val/{name}/macro_top1"]
            if "train/loss" in history:
                panel.plot(scores, ".-", label=run, color=colour)
                panel.plot(
                    record.selected_epoch,
                    record.validation[name],
                    "o",
                    mfc="none",
                    ms=10,
                    color=colour,
                )
            else:
                panel.axhline(scores.iloc[0], linestyle="--", label=run, color=colour)
            as_accuracy(panel, f"Validation: {name}")
    for panel in (losses, *panels):
        panel.set_xlabel("Epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return finish(figure, panels[0])


def render_report(template: str, data: ReportData, sets: list[str], **values: Any) -> str:
    """`sets` are the validation sets whose curves are drawn."""
    charts = {"scores_chart": scores_chart(data), "curves_chart": curves_chart(data, sets)}
    return render(template, **vars(data), **charts, **values)
