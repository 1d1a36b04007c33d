"""What `mlflow.pyfunc.load_model` gives: a released file behind the same steps as `identify`."""

import base64
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from whosthat.answers import table_row
from whosthat.errors import WhosthatError
from whosthat.identify import Identifier, Source

TOP = 3


def _source(cell: Any) -> Source:
    """JSON cannot hold bytes, so a server gets them in base64."""
    if not isinstance(cell, Source):
        raise WhosthatError(f"the first column must hold paths, bytes or base64, not {cell!r}.")
    if isinstance(cell, str) and not os.path.exists(cell):  # noqa: PTH110 - it takes any length
        with suppress(ValueError):
            text = cell.partition(";base64,")[2] or cell
            return base64.b64decode("".join(text.split()), validate=True)
    return cell


class Model:
    def __init__(self, path: str) -> None:
        self._identifier = Identifier(Path(path))

    def predict(self, images: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row for each image. A bad one gets an `error`, and does not fail the others."""
        outcomes = self._identifier.identify_all(map(_source, images.iloc[:, 0]), TOP)
        return pd.DataFrame([table_row(outcome, TOP) for outcome in outcomes], images.index)


def _load_pyfunc(path: str) -> Model:
    """MLflow calls it by this name."""
    return Model(path)
