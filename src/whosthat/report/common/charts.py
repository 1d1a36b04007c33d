"""The reports' charts, as embedded PNG files. A run has the same colour in all of them."""

import io

import numpy as np
import pandas as pd
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.typing import ColorType

from whosthat.records.names import marked
from whosthat.report.common.evidence import RunEvidence
from whosthat.report.common.rendering import embedded

# Matplotlib's usual ten, and then their pale versions.
COLOURS = [*color_sequences["tab20"][::2], *color_sequences["tab20"][1::2]]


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


def scores_chart(evidence: RunEvidence) -> str:
    figure, (panel,) = panels_of(1)
    tests, width = evidence.leaderboard["test"].unique(), 0.8 / len(evidence.runs)
    for place, run in enumerate(evidence.runs):
        rows = evidence.leaderboard[evidence.leaderboard["run"] == run].set_index("test").loc[tests]
        score = rows["macro_top1"]
        errors = np.maximum([score - rows["ci_low"], rows["ci_high"] - score], 0)
        positions = np.arange(len(tests)) - 0.4 + width * (place + 0.5)
        panel.bar(positions, score, width, yerr=errors, label=run, color=colour_of(place))
    panel.set_xticks(range(len(tests)), [marked(test).replace("-", "\n", 1) for test in tests])
    as_accuracy(panel, "Macro top-1, with 95% intervals")
    return finish(figure, panel)


def curves_chart(evidence: RunEvidence, sets: list[str]) -> str:
    figure, (losses, *panels) = panels_of(1 + len(sets))
    losses.set_title("Training loss")
    for place, (run, record) in enumerate(evidence.records.items()):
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
