"""Scores and diagnoses from a table of predictions."""

from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.results import EvaluateSettings
from whosthat.metrics import bootstrap_interval, group_interval, macro_accuracy

IOU_EDGES = [0, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1]
FIGURES = ["precision", "recall", "f1"]
CONFIDENCE_EDGES = np.linspace(0, 1, 11)


def score_tests(tests: dict[str, pd.DataFrame], settings: EvaluateSettings) -> list[dict[str, Any]]:
    scores = []
    for name, test in tests.items():
        labels, draws = test["label"].to_numpy(), (settings.resamples, settings.seed)
        hits = test.filter(like="guess_").to_numpy() == labels[:, None]
        top1, top5 = hits[:, 0], hits.any(axis=1)
        if "group" in test:
            low, high = group_interval(top1, labels, test["group"].to_numpy(), *draws)
        else:
            low, high = bootstrap_interval(top1, labels, *draws)
        figures = {
            "macro_top1": macro_accuracy(top1, labels),
            "macro_top5": macro_accuracy(top5, labels),
            "top1": top1.mean(),
            "ci_low": low,
            "ci_high": high,
        }
        size = {"test": name, "images": len(test), "classes": test["label"].nunique()}
        mark = {"leaked": bool(test["leaked"].any())} if "leaked" in test else {}
        scores.append(size | {key: round(float(value), 5) for key, value in figures.items()} | mark)
    return scores


def accuracy_by_iou(predictions: pd.DataFrame) -> pd.DataFrame:
    """Top-1 on `withheld-clean`, by IoU with the nearest training outline of the species."""
    clean = predictions[predictions["tier"] == "clean"]
    bands = pd.cut(clean["nearest_iou"].clip(upper=1 - 1e-9), IOU_EDGES, right=False)
    hits = (clean["guess_1"] == clean["label"]).groupby(bands, observed=True)
    rows = [(band.left, band.right, len(hit), hit.mean()) for band, hit in hits]
    return pd.DataFrame(rows, columns=["iou_from", "iou_to", "images", "top1"])


def confused_pairs(predictions: pd.DataFrame, count: int) -> pd.DataFrame:
    """The commonest mistakes on `withheld-clean`, where no noise is to blame."""
    clean = predictions[predictions["tier"] == "clean"].rename(columns={"guess_1": "guess"})
    wrong = clean[clean["guess"] != clean["label"]]
    pairs = wrong.groupby(["label", "guess"], as_index=False).agg(mistakes=("id", "size"))
    pairs["images"] = pairs["label"].map(clean["label"].value_counts())
    return pairs.sort_values("mistakes", ascending=False, kind="stable").head(count)


def class_scores(test: pd.DataFrame) -> pd.DataFrame:
    """A row for each class that the test holds. One that is never guessed has precision 0."""
    from sklearn.metrics import precision_recall_fscore_support  # `evaluate` is spared its import

    labels = sorted(set(test["label"]))
    columns = precision_recall_fscore_support(
        test["label"], test["guess_1"], labels=labels, zero_division=0
    )
    return pd.DataFrame({"label": labels, **dict(zip([*FIGURES, "images"], columns, strict=True))})


def confusions(test: pd.DataFrame) -> pd.DataFrame:
    """The cells of the confusion matrix that are not zero."""
    pairs = test.rename(columns={"guess_1": "guess"}).groupby(["label", "guess"], as_index=False)
    return pairs.agg(images=("id", "size"))


def calibration(test: pd.DataFrame) -> pd.DataFrame:
    bands = pd.cut(test["probability"].clip(upper=1 - 1e-6), CONFIDENCE_EDGES, right=False)
    hits = test.assign(hit=test["guess_1"] == test["label"]).groupby(bands, observed=True)
    table = hits.agg(
        images=("id", "size"), confidence=("probability", "mean"), top1=("hit", "mean")
    )
    return table.reset_index(drop=True)


def averages(test: pd.DataFrame) -> pd.DataFrame:
    classes, bands = class_scores(test), calibration(test)
    figures = {"accuracy": (test["guess_1"] == test["label"]).mean()}
    for kind, weights in (("macro", None), ("weighted", classes["images"])):
        figures |= {f"{kind}_{f}": np.average(classes[f], weights=weights) for f in FIGURES}
    gaps = (bands["confidence"] - bands["top1"]).abs()
    return pd.DataFrame(
        [figures | {"calibration_error": np.average(gaps, weights=bands["images"])}]
    )
