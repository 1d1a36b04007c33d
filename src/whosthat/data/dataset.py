"""The split images as models see them: row numbers, pixels and class indexes."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import to_input
from whosthat.records.files import INDEX, digest_of, read_document, verify, write_index

TABLE = "images.parquet"
UNUSED = "unused"  # the split of an image that a trial leaves out


def write_split(folder: Path, images: pd.DataFrame, *stores: Shards) -> None:
    folder.mkdir()
    images.to_parquet(folder / TABLE, index=False)
    write_index(folder, "split", shards=[store.digest for store in stores])


class Dataset(ABC):
    side: int
    batch: int  # images to predict at once
    distinct_by: str  # the column in which two images must differ for a model to tell them apart
    colour: dict[str, Any] | None = None  # how a picture becomes pixels; None for silhouettes

    def __init__(self, split: Path, stores: list[Shards]) -> None:
        index = read_document(split / INDEX, "split")
        verify(split / TABLE, index["files"][TABLE])
        if index["shards"] != [store.digest for store in stores]:
            raise WhosthatError("the split was made from other images. Run `dvc repro`.")
        self.images = pd.read_parquet(split / TABLE)
        self.digest = digest_of([*index["shards"], index["digest"]])

        classes = stores[0].manifest.drop_duplicates("label").sort_values(["species", "label"])
        classes = classes[classes["label"].isin(self.images.query("split != @UNUSED")["label"])]
        self.labels: list[str] = classes["label"].tolist()
        self.numbers: list[int | None] = [number or None for number in classes["species"]]
        self.targets = pd.Index(self.labels).get_indexer(self.images["label"])
        self.is_clean = (self.images["tier"] == "clean").to_numpy()

    @abstractmethod
    def pixels(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def named_sets(self, split: str) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def refit_mask(self) -> np.ndarray: ...

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return to_input(self.pixels(rows))

    def training_rows(self, extra_tiers: list[str], refit: bool = False) -> np.ndarray:
        allowed = self.refit_mask() if refit else (self.images["split"] == "train").to_numpy()
        return np.flatnonzero(allowed & self.images["tier"].isin(["clean", *extra_tiers]))

    def sets(self, split: str, names: list[str] | None = None) -> dict[str, np.ndarray]:
        """Rows of each non-empty test or validation set."""
        sets = self.named_sets(split)
        if empty := [name for name in names or [] if name not in sets]:
            raise WhosthatError(
                f"the {split} set `{empty[0]}` has no images. Those that have: {', '.join(sets)}."
            )
        return sets if names is None else {name: sets[name] for name in names}
