"""Paired differences between runs, and the pilot's audit of overlap."""

import numpy as np
import pandas as pd

from whosthat.config.results import EvaluateSettings
from whosthat.data.silhouette_set import SilhouetteSet, named_sets
from whosthat.data.splits import nearest_references
from whosthat.errors import WhosthatError
from whosthat.metrics import paired_difference

CLOSE, FAR = 0.95, 0.75  # the pilot's two thresholds of IoU


def differences(
    runs: dict[str, pd.DataFrame], against: dict[str, pd.DataFrame], settings: EvaluateSettings
) -> pd.DataFrame:
    images, *others = (runs | against).values()
    if not all(images[["id", "far"]].equals(other[["id", "far"]]) for other in others):
        raise WhosthatError(f"{', '.join(runs | against)} did not all sit the same tests.")
    ours, theirs = (
        np.array([table["guess_1"] == table["label"] for table in side.values()])
        for side in (runs, against)
    )
    rows = []
    for test, places in named_sets(images, "test").items():
        labels, draws = images["label"].to_numpy()[places], (settings.resamples, settings.seed)
        gain, low, high = paired_difference(ours[:, places], theirs[:, places], labels, *draws)
        figures = {"difference": gain, "ci_low": low, "ci_high": high}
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
