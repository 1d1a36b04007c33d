"""The species that the model is shown: two pictures of each, and its model-labelled animal."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.vlm import GallerySettings, Teaching
from whosthat.data.dataset import stable_hash
from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import read_still
from whosthat.imaging.silhouette import silhouette_of
from whosthat.system import worker_count
from whosthat.vlm.space import shown
from whosthat.workspace import Workspace

STYLES, SILHOUETTE = ("high", "low"), "silhouette"


def drawn(names: Iterable[str], count: int, seed: int) -> list[str]:
    """Some of the names, at random. A larger draw holds every smaller one."""
    return sorted(names, key=lambda name: stable_hash(seed, "subset", name))[:count]


def exposures_of(names: list[str], settings: Teaching) -> dict[str, int]:
    """For each species that is taught: how often it is shown, beside the others."""
    return dict(zip(drawn(names, settings.species, settings.seed), cycle(settings.exposures)))


def _outline(content: bytes, image_size: int) -> np.ndarray:
    return np.stack([silhouette_of(read_still(content, image_size), image_size)] * 3, axis=-1)


class Gallery:
    """Each species has a `high` picture. A few may lack the `low` one, or another art style."""

    def __init__(self, workspace: Workspace, settings: GallerySettings) -> None:
        self._raw = Shards(workspace.data("raw"))
        files = self._raw.manifest[self._raw.manifest["species"] <= settings.species]
        files = files.assign(variant=files["form"] != "default")
        files = files.sort_values(["species", "variant", "id"]).drop_duplicates(
            ["species", "style"]
        )
        self._rows = {
            style: dict(zip(own["label"], own.index, strict=True))
            for style, own in files.groupby("style")
        }
        self._styles = list(self._rows)
        for key, style in {
            "high": settings.high,
            "low": settings.low,
            SILHOUETTE: settings.high,
        }.items():
            self._rows[key] = self._of(style)
        self.numbers: list[int] = files.loc[self._rows["high"].values(), "species"].tolist()
        self.names = list(self._rows["high"])

    def _of(self, style: str) -> dict[str, int]:
        if style not in self._rows:
            raise WhosthatError(
                f"vlm: no image has the style `{style}`; the styles are {', '.join(self._styles)}."
            )
        return self._rows[style]

    @property
    def facts(self) -> dict[str, Any]:
        """Whose pictures the rows of stored vectors are."""
        low_rows = [row for row, name in enumerate(self.names) if name in self._rows["low"]]
        return {"names": self.names, "numbers": self.numbers, "low_rows": low_rows}

    def having(self, style: str) -> list[str]:
        return [name for name in self.names if name in self._of(style)]

    def pixels(self, style: str, names: Iterable[str], image_size: int) -> np.ndarray:
        files = [self._raw.item(self._rows[style][name]).tobytes() for name in names]
        draw = _outline if style == SILHOUETTE else shown
        with ThreadPoolExecutor(worker_count()) as pool:  # an SVG file takes 15 ms
            return np.stack([*pool.map(draw, files, repeat(image_size))])


def labelled(column: str) -> dict[str, str]:
    """`animal` or `group`, by the name of each species that has one."""
    table = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#", index_col="name")
    return table[column].dropna().to_dict()
