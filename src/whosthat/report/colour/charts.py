"""The confusion matrix and the reliability diagram."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from whosthat.records.names import UNSEEN
from whosthat.report.colour.evidence import Evidence
from whosthat.report.common.charts import as_accuracy, colour_of, finish, panels_of

MOST_NAMED, MOST_COUNTED = 160, 20  # classes for which names, and numbers, still fit
FEWEST_IN_A_BAND = 5


def confusion_chart(evidence: Evidence) -> str:
    labels, cells = pd.Index(evidence.dataset.labels), evidence.winners(evidence.confusions)
    rows, columns = labels.get_indexer(cells["label"]), labels.get_indexer(cells["guess"])
    shares = cells["images"] / cells.groupby("label")["images"].transform("sum")
    inches = min(14, 4 + len(labels) / 4)
    figure = Figure(figsize=(inches + 1, inches), layout="constrained")
    panel = figure.subplots()
    matrix = np.zeros((len(labels), len(labels)), np.float16)
    matrix[rows, columns] = shares
    image = panel.imshow(matrix, "Blues", PowerNorm(0.5, 0, 1), interpolation="nearest")
    figure.colorbar(image, shrink=0.4, format=PercentFormatter(1), label="Share of the class")
    panel.set(xlabel="Guess", ylabel="Class")
    if len(labels) <= MOST_NAMED:
        text: dict[str, Any] = {"fontsize": min(10, 750 / len(labels)), "parse_math": False}
        names = [label[:24] for label in labels]
        panel.set_xticks(range(len(labels)), names, rotation=90, **text)
        panel.set_yticks(range(len(labels)), names, **text)
    if len(labels) <= MOST_COUNTED:
        for row, column, count, share in zip(rows, columns, cells["images"], shares, strict=True):
            colour = "white" if share > 0.4 else "black"
            panel.text(column, row, count, ha="center", va="center", color=colour)
    with warnings.catch_warnings(action="ignore"):  # the font lacks some scripts; the tables do not
        return finish(figure, panel)


def calibration_chart(evidence: Evidence) -> str:
    figure, (panel, counts) = panels_of(2)
    panel.plot([0, 1], [0, 1], ":", color="0.5")
    honest = evidence.calibration[evidence.calibration["test"] == UNSEEN]
    for place, run in enumerate(evidence.runs):
        bands = honest[honest["run"] == run]
        counts.plot(bands["confidence"], bands["images"], ".-", color=colour_of(place))
        filled = bands[bands["images"] >= FEWEST_IN_A_BAND]
        panel.plot(filled["confidence"], filled["top1"], ".-", color=colour_of(place), label=run)
    as_accuracy(panel, "Share that is right")
    counts.set_title("Images")
    for each in (panel, counts):
        each.set(xlabel="Probability of the first guess", xlim=(0, 1.02))
    return finish(figure, panel)
