"""Precision, recall, confusion and calibration, from one test's predictions."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

FIGURES = ["precision", "recall", "f1"]
CONFIDENCE_EDGES = np.linspace(0, 1, 11)


def class_scores(test: pd.DataFrame) -> pd.DataFrame:
    """A row for each class that the test holds. One that is never guessed has precision 0."""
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
