"""Two pictures of each species, in two art styles, as a vision-language model is shown them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from whosthat.config.vlm import GallerySettings
from whosthat.data.lots import lot
from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.imaging.picture import picture_of
from whosthat.imaging.preprocess import square_pixels
from whosthat.workspace.layout import Workspace

STYLES = ("high", "low")


def shown(content: bytes, side: int) -> np.ndarray:
    """Trimmed, so that margins do not tell the styles apart."""
    return square_pixels(picture_of(content, 2 * side), side, trim=True)


def drawn(names: Iterable[str], count: int, seed: int) -> list[str]:
    """Some of the names, by lot. A larger draw holds every smaller one."""
    return sorted(names, key=lambda name: lot(seed, "subset", name))[:count]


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

    def pixels(self, style: str, names: Iterable[str], side: int) -> np.ndarray:
        rows = self._rows[style]
        return np.stack([shown(self._raw.item(rows[name]).tobytes(), side) for name in names])
