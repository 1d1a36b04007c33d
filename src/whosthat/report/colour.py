"""The colour report's own data, pictures and charts."""

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from whosthat.config.data import UNSEEN
from whosthat.config.params import ColourParams
from whosthat.errors import listed
from whosthat.imaging.preprocess import bounded
from whosthat.metrics import macro_accuracy
from whosthat.records import read_scores
from whosthat.report.page import embedded_image
from whosthat.report.results import (
    ReportData,
    as_accuracy,
    colour_of,
    finish,
    panels_of,
    read_table,
    render_report,
)
from whosthat.storage import read_json
from whosthat.workspace import Workspace

THUMBNAIL = 160
MOST_NAMED, MOST_COUNTED = 160, 20  # classes for which names, and numbers, still fit
FEWEST_IN_A_BAND, TINY_TEST = 5, 50


class ColourData(ReportData):
    def __init__(self, workspace: Workspace, params: ColourParams) -> None:
        super().__init__(workspace, params.report, params.benchmark is not None)
        self.averages, self.classes, self.calibration, self.rejected = (
            read_table(workspace, name)
            for name in ("averages", "classes", "calibration", "left_out")
        )
        self._scores = {run: read_scores(workspace, run) for run in self.runs}

    def winners(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the winner on the honest test."""
        return table[(table["run"] == self.winner) & (table["test"] == UNSEEN)]

    def _picture(self, row: int) -> str:
        return embedded_image(bounded(self.dataset.picture(row), THUMBNAIL), "jpeg")

    def suspects(self, count: int) -> tuple[str, list[dict[str, Any]]] | str:
        """Those of the best run that could look for any, after its name. Or else why none could."""
        found = {run: scores["suspect_labels"] for run, scores in self._scores.items()}
        for run, suspects in found.items():
            if not isinstance(suspects, str):
                rows = pd.Index(self.dataset.images["id"]).get_indexer(
                    [s["path"] for s in suspects]
                )
                pictures = [*map(self._picture, rows[:count]), *[None] * len(rows[count:])]
                return run, [s | {"picture": p} for s, p in zip(suspects, pictures, strict=True)]
        return found[self.winner]

    def without_same_objects(self) -> dict[str, Any]:
        test = self.predictions[self.winner].query("not leaked")
        rest = test[~test["same_object"]]
        hits = (rest["guess_1"] == rest["label"]).to_numpy()
        score = macro_accuracy(hits, rest["label"].to_numpy()) if len(rest) else None
        return {"near": len(test) - len(rest), "images": len(rest), "macro_top1": score}

    def worst_mistakes(self, count: int) -> list[dict[str, Any]]:
        """The most confident ones, each beside the training pictures that look most like it."""
        images, predictions = self.dataset.images, self.predictions[self.winner]
        rows = pd.Series(images.index, images["id"])

        def shown(name: str) -> dict[str, str]:
            row = rows[name]
            return {"id": name, "label": images.at[row, "label"], "picture": self._picture(row)}

        wrong = predictions.dropna(subset="nearest")
        worst = wrong.sort_values("probability", ascending=False, kind="stable")
        return [
            shown(mistake.Index) | {"mistake": mistake, "nearest": [*map(shown, mistake.nearest)]}
            for mistake in worst.drop_duplicates("group").head(count).itertuples()
        ]


def confusion_chart(data: ColourData) -> str:
    cells = data.winners(data.confusions)
    labels = pd.Index([*data.dataset.labels, *cells["guess"]]).unique()  # some are known by name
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


def calibration_chart(data: ColourData) -> str:
    figure, (panel, counts) = panels_of(2)
    panel.plot([0, 1], [0, 1], ":", color="0.5")
    honest = data.calibration[data.calibration["test"] == UNSEEN]
    for place, run in enumerate(data.runs):
        bands = honest[honest["run"] == run]
        counts.plot(bands["confidence"], bands["images"], ".-", color=colour_of(place))
        filled = bands[bands["images"] >= FEWEST_IN_A_BAND]
        panel.plot(filled["confidence"], filled["top1"], ".-", color=colour_of(place), label=run)
    as_accuracy(panel, "Share that is right")
    counts.set_title("Images")
    for each in (panel, counts):
        each.set(xlabel="Probability of the first guess", xlim=(0, 1.02))
    return finish(figure, panel)


def render_colour(workspace: Workspace, params: ColourParams) -> str:
    data = ColourData(workspace, params)
    sets = {name for record in data.records.values() for name in record.validation}
    mistakes = data.winners(data.confusions).query("label != guess")
    credits = data.dataset.originals.manifest["credit"]
    return render_report(
        "colour.html",
        data,
        sorted(sets, reverse=True),
        folder=workspace.results,
        caveats=caveats_of(data.split),
        credits=credits[credits != ""].value_counts().to_dict(),
        by_class=data.winners(data.classes).sort_values("f1", kind="stable"),
        pairs=mistakes.sort_values("images", ascending=False, kind="stable").head(10),
        worst=data.worst_mistakes(params.report.examples),
        suspects=data.suspects(2 * params.report.examples),
        apart=data.without_same_objects(),
        confusion_chart=confusion_chart(data),
        calibration_chart=calibration_chart(data),
    )


def caveats_of(split: dict[str, Any]) -> tuple[bool, str]:
    """Whether the test's score may be a headline, and what must be said of it."""
    test, classes = split["test"], split["classes"]
    if 2 * test["classes"] <= classes:
        return False, (
            f"The test has only {test['classes']:,} of the {classes:,} classes, so there is no "
            "overall score. Each class needs pictures that are no copies of one another."
        )
    is_tiny = test["images"] < TINY_TEST
    return True, f"The test is tiny, {test['images']} images: go by the interval." * is_tiny


def colour_summary(workspace: Workspace) -> list[str]:
    """The last lines of a run."""
    split, ranking = (read_json(workspace.result(f"{n}.json")) for n in ("split", "selection"))
    winner, (has_headline, caveat) = ranking["ranking"][0]["run"], caveats_of(split)
    (score,) = (test for test in read_scores(workspace, winner)["tests"] if test["test"] == UNSEEN)
    line = "{macro_top1:.1%} macro top-1 ({ci_low:.1%} to {ci_high:.1%}) on {images:,} test images."
    lines = [f"{winner} scores {line.format(**score)}" * has_headline, caveat]
    if conflicts := ["  =  ".join(files) for files in split["label_conflicts"]]:
        lines += listed("Pictures under two labels", conflicts)
    files = {"Report:": workspace.result("report.html"), "Model: ": workspace.export()}
    if small := read_json(workspace.result("release.json")).get("small"):
        if small["int8"]["kept"]:
            files["Small: "] = workspace.export("-small")
        else:
            loss = small["int8"]["loss"]
            lines.append(f"8-bit weights lose {loss:.1%}, so {small['file']} is the full model.")
    lines += [f"{kind} {os.path.relpath(path, workspace.checkout)}" for kind, path in files.items()]
    return list(filter(None, lines))
