"""What each part of a model adds, on validation data."""

from functools import partial

import numpy as np
import pandas as pd
from torch import nn

from whosthat.data.dataset import Dataset
from whosthat.metrics import macro_accuracy
from whosthat.models.assisted import Assisted
from whosthat.models.inference import logits_of, top_guesses
from whosthat.records.names import ALONE


def _parts(run: str, model: nn.Module) -> dict[str, nn.Module]:
    parts: dict[str, nn.Module] = {}
    if isinstance(model, Assisted):
        if model.views > 1:
            parts[f"{run}/one-view"] = model.network
        if model.matcher:
            parts[run + ALONE] = Assisted(model.network, model.views)
    return parts | {run: model}


def validation_by_part(run: str, model: nn.Module, dataset: Dataset) -> pd.DataFrame:
    """Macro top-1 under the mildest and the worst noise, and on the clean withheld sets."""
    sets = dataset.sets("validation")
    familiar = [name for name in sets if name.startswith("familiar-")]
    wanted = (familiar[0], familiar[-1], "withheld-clean", "withheld-far")

    def score(part: nn.Module, rows: np.ndarray) -> float:
        guesses = top_guesses(partial(logits_of, part), dataset, rows)
        return macro_accuracy(guesses == dataset.targets[rows], dataset.targets[rows])

    return pd.DataFrame(
        {"run": name} | {test: score(part, rows) for test, rows in sets.items() if test in wanted}
        for name, part in _parts(run, model).items()
    )
