"""The silhouette report's own data, pictures and charts."""

from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.results import ReportSettings
from whosthat.data.shards import Shards
from whosthat.records import ALONE
from whosthat.report.charts import accuracy_chart, as_html, colour_of, new_chart
from whosthat.report.mistakes import thumbnail
from whosthat.report.results import ReportData, read_table, render_report
from whosthat.workspace import Workspace

RUNS_PER_CARD = 2


class SilhouetteData(ReportData):
    def __init__(self, workspace: Workspace, settings: ReportSettings) -> None:
        super().__init__(workspace, settings)
        self.files = Shards(workspace.data("raw")).manifest
        self.rejected = pd.concat(read_table(workspace, n) for n in ("unreadable", "no_outline"))
        self.accuracy_by_iou = read_table(workspace, "accuracy_by_iou")
        self.twins = read_table(workspace, "twins")


class Gallery:
    def __init__(self, data: SilhouetteData, examples: int) -> None:
        self.data, self.examples = data, examples
        self.images = data.dataset.images.reset_index(names="row").set_index("id", drop=False)
        self.tested = self.images[self.images["split"] == "test"]

    def picture(self, image_id: str, mirrored: bool = False) -> str:
        return thumbnail(self.data.dataset, self.images.at[image_id, "row"], mirrored)

    def _guesses(self, image_id: str) -> list[dict[str, Any]]:
        guesses = []
        for run in self.data.runs[:RUNS_PER_CARD]:
            row = self.data.predictions[run].loc[image_id]
            guesses.append({"run": run, "label": row.guess_1, "right": row.guess_1 == row.label})
        return guesses

    def _draw(self, images: pd.DataFrame) -> pd.DataFrame:
        """A fixed random draw, one image for each species."""
        return images.sample(frac=1, random_state=0).drop_duplicates("label").head(self.examples)

    def inputs(self) -> list[dict[str, Any]]:
        """Familiar outlines in every tier, drawn without looking at any prediction."""
        familiar, rows = self.tested[self.tested["parent_split"] == "train"], []
        for example in self._draw(familiar).itertuples():
            noisy = [
                {
                    "tier": copy.tier,
                    "picture": self.picture(copy.id),
                    "guesses": self._guesses(copy.id),
                }
                for copy in familiar[familiar["parent"] == example.parent].itertuples()
            ]
            rows.append(
                {"label": example.label, "clean": self.picture(example.parent), "noisy": noisy}
            )
        return rows

    def _pairs(self, images: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "label": image.label,
                "picture": self.picture(image.id),
                "reference": self.picture(image.nearest, bool(image.nearest_mirrored)),
                "mirrored": bool(image.nearest_mirrored),
                "iou": image.nearest_iou,
                "guesses": self._guesses(image.id),
            }
            for image in images.itertuples()
        ]

    def outcomes(self, right: bool) -> list[dict[str, Any]]:
        clean = self.tested[self.tested["tier"] == "clean"]
        guesses = self.data.predictions[self.data.winner]["guess_1"].loc[clean.index]
        return self._pairs(self._draw(clean[(guesses == clean["label"]) == right]))

    def overlap_range(self) -> list[dict[str, Any]]:
        """Evenly spaced in rank, from the withheld outline nearest to training to the farthest."""
        clean = self.tested[self.tested["tier"] == "clean"]
        ranked = clean.sort_values("nearest_iou", ascending=False, kind="stable")
        places = np.linspace(0, len(ranked) - 1, min(self.examples, len(ranked))).round()
        return self._pairs(ranked.iloc[places.astype(int)])


def overlap_chart(data: SilhouetteData) -> str:
    axis = "IoU with the nearest training outline"
    counts, images = new_chart("Withheld test outlines", axis), data.dataset.images
    overlaps = images.loc[
        (images["parent_split"] == "test") & (images["tier"] == "clean"), "nearest_iou"
    ]
    counts.hist(overlaps, np.linspace(0, 1, 41).tolist(), color="0.45")
    chart = accuracy_chart("Top-1 on withheld-clean", axis)
    for place, run in enumerate(data.runs):
        bands = data.accuracy_by_iou[data.accuracy_by_iou["run"] == run]
        middles = (bands["iou_from"] + bands["iou_to"]) / 2
        chart.plot(middles, bands["top1"], ".-", label=run, color=colour_of(place))
    return as_html(counts, chart)


def render_silhouette(workspace: Workspace, settings: ReportSettings, **parts: Any) -> str:
    data = SilhouetteData(workspace, settings)
    return render_report(
        "silhouette.html",
        data,
        credits=data.files.groupby(["source", "style", "credit"]).size().items(),
        alone=ALONE,
        gallery=Gallery(data, settings.examples),
        overlap_chart=overlap_chart(data),
        **parts,
    )
