"""Paired differences between runs, and the pilot's audit of overlap."""

import numpy as np
import pandas as pd

from whosthat.config.results import EvaluateSettings
from whosthat.data.silhouette_set import SilhouetteSet, named_sets
from whosthat.data.splits import nearest_references
from whosthat.errors import WhosthatError
from whosthat.metrics import bootstrap_interval, macro_accuracy

CLOSE, FAR = 0.95, 0.75  # the pilot's two thresholds of IoU


def differences(
    runs: dict[str, pd.DataFrame], against: dict[str, pd.DataFrame], settings: EvaluateSettings
) -> pd.DataFrame:
    """Each resample takes the same species for both sides, so their difficulty cancels out."""
    images, *others = (runs | against).values()
    if not all(images["id"].equals(other["id"]) for other in others):
        raise WhosthatError(f"{', '.join(runs | against)} did not all sit the same tests.")
    ours, theirs = (
        np.mean([table["guess_1"] == table["label"] for table in side.values()], axis=0)
        for side in (runs, against)
    )
    rows = []
    for test, places in named_sets(images, "test").items():
        gains, labels = (ours - theirs)[places], images["label"].to_numpy()[places]
        low, high = bootstrap_interval(gains, labels, settings.resamples, settings.seed)
        figures = {"difference": macro_accuracy(gains, labels), "ci_low": low, "ci_high": high}
        rows.append({"runs": " ".join(runs), "against": " ".join(against), "test": test} | figures)
    return pd.DataFrame(rows)


def overlap_audit(predictions: pd.DataFrame, dataset: SilhouetteSet) -> dict[str, float]:
    """By the pilot's method: IoU without mirror images, and plain top-1."""
    outlines = dataset.images[dataset.is_clean]
    nearest = nearest_references(outlines, dataset.pixels, mirrors=False).set_index("outline")
    clean = predictions[predictions["tier"] == "clean"]
    overlap, hits = clean["id"].map(nearest["nearest_iou"]), clean["guess_1"] == clean["label"]
    figures = {"images": len(clean), "median_iou": overlap.median()}
    for name, band in {"close": overlap >= CLOSE, "far": overlap < FAR}.items():
        figures |= {f"{name}_images": band.sum(), f"{name}_top1": hits[band].mean()}
    return figures
