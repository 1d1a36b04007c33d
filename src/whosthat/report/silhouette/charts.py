"""How far the withheld outlines are from training, and what that costs."""

import numpy as np

from whosthat.report.common.charts import as_accuracy, colour_of, finish, panels_of
from whosthat.report.silhouette.evidence import Evidence


def overlap_chart(evidence: Evidence) -> str:
    figure, (counts, panel) = panels_of(2)
    images = evidence.dataset.images
    overlaps = images.loc[(images["side"] == "test") & (images["tier"] == "clean"), "nearest_iou"]
    counts.hist(overlaps, np.linspace(0, 1, 41).tolist(), color="0.45")
    counts.set(title="Withheld test outlines", xlabel="IoU with the nearest training outline")
    for place, run in enumerate(evidence.runs):
        bands = evidence.accuracy_by_iou[evidence.accuracy_by_iou["run"] == run]
        middles = (bands["iou_from"] + bands["iou_to"]) / 2
        panel.plot(middles, bands["top1"], ".-", label=run, color=colour_of(place))
    panel.set_xlabel("IoU with the nearest training outline")
    as_accuracy(panel, "Top-1 on withheld-clean")
    return finish(figure, panel)
