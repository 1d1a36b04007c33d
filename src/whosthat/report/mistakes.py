"""A run's surest mistakes, each beside the training images that are most like it."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from whosthat.data.dataset import Dataset
from whosthat.imaging.preprocess import bounded
from whosthat.report.page import embedded_image

THUMBNAIL = 160


def thumbnail(dataset: Dataset, row: int, mirrored: bool = False) -> str:
    if dataset.colour:
        return embedded_image(bounded(dataset.picture(row), THUMBNAIL), "jpeg")
    (pixels,) = dataset.pixels(np.array([row]))
    return embedded_image(Image.fromarray(pixels[:, ::-1] if mirrored else pixels))


def worst_mistakes(dataset: Dataset, predictions: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    """`predictions` is indexed by id. A clean outline stands beside the nearest of its species."""
    images = dataset.images
    rows = pd.Series(images.index, images["id"])

    def shown(name: str) -> dict[str, str]:
        row = rows[name]
        return {"id": name, "label": images.at[row, "label"], "picture": thumbnail(dataset, row)}

    if not dataset.colour:
        outlines = predictions.query("tier == 'clean' and guess_1 != label")
        facts = images.set_index("id").loc[outlines.index]
        predictions = outlines.assign(group=facts["group"], nearest=[[n] for n in facts["nearest"]])
    wrong = predictions.dropna(subset="nearest")
    worst = wrong.sort_values("probability", ascending=False, kind="stable")
    return [
        shown(mistake.Index) | {"mistake": mistake, "nearest": [*map(shown, mistake.nearest)]}
        for mistake in worst.drop_duplicates("group").head(count).itertuples()
    ]
