"""The species that the model is shown: two pictures of each, and its model-labelled animal."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.vlm import GallerySettings
from whosthat.data.dataset import stable_hash
from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import picture_of, square_pixels
from whosthat.workspace import Workspace

STYLES = ("high", "low")


def shown(content: bytes, image_size: int) -> np.ndarray:
    """Trimmed, so that margins do not tell the styles apart."""
    return square_pixels(picture_of(content, 2 * image_size), image_size, trim=True)


def drawn(names: Iterable[str], count: int, seed: int) -> list[str]:
    """Some of the names, at random. A larger draw holds every smaller one."""
    return sorted(names, key=lambda name: stable_hash(seed, "subset", name))[:count]


class Gallery:
    """Each species has a `high` picture. A few may lack the `low` one."""

    def __init__(self, workspace: Workspace, settings: GallerySettings) -> None:
        self._raw = Shards(workspace.data("raw"))
        files = self._raw.manifest[self._raw.manifest["species"] <= settings.species]
        files = files.assign(variant=files["form"] != "default")
        files = files.sort_values(["species", "variant", "id"]).drop_duplicates(
            ["species", "style"]
        )
        self._rows: dict[str, dict[str, int]] = {}
        for key, style in zip(STYLES, (settings.high, settings.low), strict=True):
            if (own := files[files["style"] == style]).empty:
                raise WhosthatError(
                    f"vlm.gallery.{key}: no image has the style `{style}`; "
                    f"the styles are {', '.join(sorted(set(files['style'])))}."
                )
            self._rows[key] = dict(zip(own["label"], own.index, strict=True))
        self.numbers: list[int] = files.loc[self._rows["high"].values(), "species"].tolist()
        self.names = list(self._rows["high"])

    @property
    def facts(self) -> dict[str, Any]:
        """Whose pictures the rows of stored vectors are."""
        low_rows = [row for row, name in enumerate(self.names) if name in self._rows["low"]]
        return {"names": self.names, "numbers": self.numbers, "low_rows": low_rows}

    def having(self, style: str) -> list[str]:
        return [name for name in self.names if name in self._rows[style]]

    def pixels(self, style: str, names: Iterable[str], image_size: int) -> np.ndarray:
        rows = self._rows[style]
        return np.stack([shown(self._raw.item(rows[name]).tobytes(), image_size) for name in names])


def labelled(column: str) -> dict[str, str]:
    """`animal` or `group`, by the name of each species that has one."""
    table = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#", index_col="name")
    return table[column].dropna().to_dict()
