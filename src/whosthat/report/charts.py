"""Charts. Each is a picture of its own, small enough to be read on a phone.

A run has the same colour in every chart.
"""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.typing import ColorType

from whosthat.config.data import marked
from whosthat.records import RunRecord
from whosthat.report.page import embedded

# Matplotlib's usual ten, and then their pale versions.
COLOURS = [*color_sequences["tab20"][::2], *color_sequences["tab20"][1::2]]
INCHES = 4.4  # on a screen of 360 pixels, 10-point text then has 11


def colour_of(place: int) -> ColorType:
    return COLOURS[place % len(COLOURS)]


def new_chart(title: str, xlabel: str = "", height: float = 3.4) -> Axes:
    chart = Figure(figsize=(INCHES, height), layout="constrained").subplots()
    chart.figure.suptitle(title, fontsize=11, wrap=True)
    chart.spines[["top", "right"]].set_visible(False)
    chart.grid(axis="y", alpha=0.25)
    chart.set(xlabel=xlabel, axisbelow=True, label=title)
    return chart


def accuracy_chart(title: str, xlabel: str = "") -> Axes:
    chart = new_chart(title, xlabel)
    chart.set_ylim(0, 1.03)
    chart.yaxis.set_major_formatter(PercentFormatter(1))
    return chart


def as_png(chart: Axes) -> bytes:
    figure, file = chart.get_figure(root=True), io.BytesIO()
    assert figure
    if labels := chart.get_legend_handles_labels()[1]:
        columns = 3 if max(map(len, labels)) < 12 else 2
        figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    with warnings.catch_warnings(action="ignore"):  # the font lacks some scripts; tables do not
        figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
    return file.getvalue()


def as_html(*charts: Axes) -> Markup:
    """Side by side, as far as the screen allows. One without data is left out."""
    tag = Markup('<img src="{}" alt="{}">')
    images = [tag.format(embedded(as_png(c)), c.get_label()) for c in charts if c.has_data()]
    return Markup('<div class="charts">{}</div>').format(Markup().join(images))


def scores_chart(leaderboard: pd.DataFrame, runs: list[str]) -> Axes:
    """Empty if there is only one score."""
    rows = leaderboard[leaderboard["run"].isin(runs)]
    tests, step = rows["test"].unique(), 0.7 / len(runs)
    chart = new_chart(
        "Macro top-1, with 95% intervals", height=1.4 + len(rows) / 14 + len(tests) / 5
    )
    for place, run in enumerate(runs if len(rows) > 1 else []):
        own = rows[rows["run"] == run].set_index("test").loc[tests]
        score = own["macro_top1"]
        errors = np.maximum([score - own["ci_low"], own["ci_high"] - score], 0)
        positions = np.arange(len(tests)) - 0.35 + step * (place + 0.5)
        chart.errorbar(score, positions, xerr=errors, fmt="o", ms=4, label=run, c=colour_of(place))
    chart.set_yticks(range(len(tests)), [marked(test).replace("-", "\n", 1) for test in tests])
    chart.set(xlim=(0, 1.03), ylim=(len(tests) - 0.5, -0.5))
    for border in range(1, len(tests)):
        chart.axhline(border - 0.5, color="0.85", linewidth=0.8)
    chart.grid(False)
    chart.grid(axis="x", alpha=0.25)
    chart.xaxis.set_major_formatter(PercentFormatter(1))
    return chart


def curve_charts(records: Mapping[str, RunRecord]) -> dict[str, Axes]:
    """`loss`, and each validation set. None if no run has epochs."""
    if not any(record.recipe.has_epochs for record in records.values()):
        return {}
    sets = sorted({name for record in records.values() for name in record.validation})
    losses = new_chart("Training loss", "Epoch")
    charts = {name: accuracy_chart(f"Validation: {name}", "Epoch") for name in sets}
    for place, (run, record) in enumerate(records.items()):
        history, colour = pd.DataFrame(record.history).set_index("epoch"), colour_of(place)
        if record.recipe.has_epochs:
            losses.plot(history["train/loss"], ".-", label=run, color=colour)
        for name, kept in record.validation.items():
            if record.recipe.has_epochs:
                charts[name].plot(history[f"val/{name}/macro_top1"], ".-", label=run, color=colour)
                charts[name].plot(record.selected_epoch, kept, "o", mfc="none", ms=10, color=colour)
            else:
                charts[name].axhline(kept, linestyle="--", label=run, color=colour)
    for chart in (drawn := {"loss": losses} | charts).values():
        chart.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return drawn
