"""One picture of each species, from the images that the pipelines have fetched."""

import io
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from PIL import Image

from whosthat.data.shards import Shards
from whosthat.records.files import INDEX

STYLES = ["artwork", "dream-world", "game", "animated-front"]  # the finest first


def png_of(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


class Artwork:
    def __init__(self, roots: Iterable[Path]) -> None:
        folders = [root / "data/raw" for root in roots if (root / "data/raw" / INDEX).exists()]
        self._stores = [Shards(folder) for folder in folders]
        self._places: dict[int, tuple[int, int]] = {}
        if self._stores:
            files = pd.concat(dict(enumerate(store.manifest for store in self._stores)))
            files = files.assign(fine=pd.Index(STYLES).get_indexer(files["style"])).query(
                "fine >= 0"
            )
            files = files.assign(variant=files["form"] != "default")
            files = files.sort_values(["fine", "variant"], kind="stable").drop_duplicates("species")
            self._places = dict(zip(files["species"], files.index, strict=True))

    def __contains__(self, number: int | None) -> bool:
        return number in self._places

    def __getitem__(self, number: int) -> bytes:
        store, row = self._places[number]
        return self._stores[store].item(row).tobytes()
