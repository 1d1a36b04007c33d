"""The stage `colour-report`: its page, and the lines that end a run."""

import os
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm

from whosthat.config.data import UNSEEN
from whosthat.config.params import ColourParams
from whosthat.errors import listed
from whosthat.metrics import macro_accuracy
from whosthat.records import read_scores
from whosthat.report.charts import accuracy_chart, as_html, colour_of, new_chart
from whosthat.report.mistakes import thumbnail, worst_mistakes
from whosthat.report.output import write_page
from whosthat.report.results import ReportData, read_table, render_report
from whosthat.storage import read_json
from whosthat.workspace import Workspace

MOST_NAMED = 14  # classes in a confusion matrix whose names can still be read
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

    def suspects(self, count: int) -> tuple[str, list[dict[str, Any]]] | str:
        """Those of the best run that could look for any, after its name. Or else why none could."""
        found = {run: scores["suspect_labels"] for run, scores in self._scores.items()}
        for run, suspects in found.items():
            if not isinstance(suspects, str):
                rows = pd.Index(self.dataset.images["id"]).get_indexer(
                    [s["path"] for s in suspects]
                )
                pictures = [thumbnail(self.dataset, row) for row in rows[:count]]
                pictures += [""] * len(rows[count:])
                return run, [s | {"picture": p} for s, p in zip(suspects, pictures, strict=True)]
        return found[self.winner]

    def without_same_objects(self) -> dict[str, Any]:
        test = self.predictions[self.winner].query("not leaked")
        rest = test[~test["same_object"]]
        hits = (rest["guess_1"] == rest["label"]).to_numpy()
        score = macro_accuracy(hits, rest["label"].to_numpy()) if len(rest) else None
        return {"near": len(test) - len(rest), "images": len(rest), "macro_top1": score}


def confusion_chart(data: ColourData, mistakes: pd.DataFrame) -> str:
    """Of all the classes if they fit, and else of those in the commonest mistakes."""
    cells, title = data.winners(data.confusions), "Test images by class and guess"
    shares = cells["images"] / cells.groupby("label")["images"].transform("sum")
    labels = pd.Index([*data.dataset.labels, *cells["guess"]]).unique()  # some are known by name
    if len(labels) > MOST_NAMED:
        repeated = mistakes.loc[mistakes["images"] > 1, ["label", "guess"]].to_numpy()
        labels = pd.Index(repeated.ravel()).unique()[:MOST_NAMED]
        title = "The classes of the commonest mistakes"
    if labels.empty:
        return ""
    chart, matrix = new_chart(title, "Guess", 4.6), np.zeros((len(labels), len(labels)))
    places = (labels.get_indexer(cells[key]) for key in ("label", "guess"))
    for row, column, count, share in zip(*places, cells["images"], shares, strict=True):
        if min(row, column) >= 0:
            matrix[row, column], colour = share, "white" if share > 0.4 else "black"
            chart.text(column, row, count, ha="center", va="center", color=colour, fontsize=8)
    chart.imshow(matrix, "Blues", PowerNorm(0.5, 0, 1))
    names = [label if len(label) <= 16 else f"{label[:7]}…{label[-8:]}" for label in labels]
    chart.set_xticks(range(len(labels)), names, rotation=90, fontsize=9, parse_math=False)
    chart.set_yticks(range(len(labels)), names, fontsize=9, parse_math=False)
    chart.grid(False)
    return as_html(chart)


def calibration_chart(data: ColourData) -> str:
    axis = "Probability of the first guess"
    right, counts = accuracy_chart("Share that is right", axis), new_chart("Images", axis)
    honest = data.calibration[data.calibration["test"] == UNSEEN]
    for place, run in enumerate(data.runs):
        bands, colour = honest[honest["run"] == run], colour_of(place)
        counts.plot(bands["confidence"], bands["images"], ".-", color=colour, label=run)
        if len(filled := bands[bands["images"] >= FEWEST_IN_A_BAND]):
            right.plot(filled["confidence"], filled["top1"], ".-", color=colour, label=run)
    if right.has_data():
        right.plot([0, 1], [0, 1], ":", color="0.5")
    for chart in (right, counts):
        chart.set_xlim(0, 1.02)
    return as_html(right, counts)


def _page(workspace: Workspace, params: ColourParams) -> str:
    data = ColourData(workspace, params)
    mistakes = data.winners(data.confusions).query("label != guess")
    mistakes = mistakes.sort_values("images", ascending=False, kind="stable")
    credits = data.dataset.originals.manifest["credit"]
    return render_report(
        "colour.html",
        data,
        copies=params.pictures.copies,
        folder=workspace.results,
        caveats=caveats_of(data.split),
        credits=credits[credits != ""].value_counts().to_dict(),
        by_class=data.winners(data.classes).sort_values("f1", kind="stable"),
        pairs=mistakes.head(10),
        worst=worst_mistakes(data.dataset, data.predictions[data.winner], params.report.examples),
        suspects=data.suspects(2 * params.report.examples),
        apart=data.without_same_objects(),
        confusion_chart=confusion_chart(data, mistakes),
        calibration_chart=calibration_chart(data),
    )


def report(workspace: Workspace, params: ColourParams) -> None:
    write_page(workspace.result("report.html"), _page(workspace, params))
    print(*colour_summary(workspace), sep="\n")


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


def colour_headline(workspace: Workspace) -> list[str]:
    split, ranking = (read_json(workspace.result(f"{n}.json")) for n in ("split", "selection"))
    winner, (has_headline, caveat) = ranking["ranking"][0]["run"], caveats_of(split)
    (score,) = (test for test in read_scores(workspace, winner)["tests"] if test["test"] == UNSEEN)
    line = "{macro_top1:.1%} macro top-1 ({ci_low:.1%} to {ci_high:.1%}) on {images:,} test images."
    return list(filter(None, [f"{winner} scores {line.format(**score)}" * has_headline, caveat]))


def colour_summary(workspace: Workspace) -> list[str]:
    """The last lines of a run."""
    split, lines = read_json(workspace.result("split.json")), colour_headline(workspace)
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
    return lines
