"""A run's test scores, and the predictions that they came from."""

from typing import Any

import pandas as pd

from whosthat.records.files import read_document, verify
from whosthat.workspace.layout import Workspace


def read_scores(workspace: Workspace, run: str) -> dict[str, Any]:
    return read_document(workspace.scores(run), "scores")


def read_predictions(workspace: Workspace, run: str) -> pd.DataFrame:
    verify(workspace.predictions(run), read_scores(workspace, run)["predictions"])
    return pd.read_parquet(workspace.predictions(run))
