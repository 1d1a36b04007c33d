"""The split images as models see them: row numbers, pixels and class indexes."""

from pathlib import Path

import numpy as np
import pandas as pd

from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.records.files import INDEX, digest_of, read_document, read_json, verify, write_index
from whosthat.workspace.layout import Workspace

TABLE = "images.parquet"
GATE = "validated.json"
FAMILIAR_SPLITS = {0: "test", 1: "validation"}  # by noise instance


def write_split(folder: Path, images: pd.DataFrame, silhouettes: Shards, noise: Shards) -> None:
    folder.mkdir()
    images.to_parquet(folder / TABLE, index=False)
    write_index(folder, "split", shards=[silhouettes.digest, noise.digest])


def named_sets(images: pd.DataFrame, split: str) -> dict[str, np.ndarray]:
    """Rows of each non-empty test, or of the validation set of the same name."""
    chosen, familiar = images["split"] == split, images["side"] == "train"
    tiers = [tier for tier in images["tier"].unique() if tier != "clean"]
    masks = {f"familiar-{tier}": familiar & (images["tier"] == tier) for tier in tiers}
    for tier in [*tiers, "clean"]:
        masks[f"withheld-{tier}"] = ~familiar & (images["tier"] == tier)
    masks["withheld-far"] = images["far"]
    sets = {name: np.flatnonzero(chosen & mask) for name, mask in masks.items()}
    return {name: rows for name, rows in sets.items() if len(rows)}


class Dataset:
    def __init__(self, workspace: Workspace, verify_shards: bool = True) -> None:
        self.silhouettes = Shards(workspace.data("silhouettes"), verify_shards)
        self.noise = Shards(workspace.data("noise"), verify_shards)
        folder = workspace.data("split")
        index = read_document(folder / INDEX, "split")
        verify(folder / TABLE, index["files"][TABLE])
        if index["shards"] != [self.silhouettes.digest, self.noise.digest]:
            raise WhosthatError("the split was made from other images. Run `dvc repro`.")
        self.images = pd.read_parquet(folder / TABLE)
        self.digest = digest_of([*index["shards"], index["digest"]])
        self.side = self.silhouettes.side

        classes = self.silhouettes.manifest.drop_duplicates("label").sort_values("species")
        self.labels: list[str] = classes["label"].tolist()
        self.numbers: list[int] = classes["species"].tolist()
        self.targets = pd.Index(self.labels).get_indexer(self.images["label"])
        self.is_clean = (self.images["tier"] == "clean").to_numpy()

    @classmethod
    def validated(cls, workspace: Workspace) -> "Dataset":
        """The data, if it is the data that passed the gate."""
        dataset, gate = cls(workspace), workspace.data(GATE)
        if not gate.exists() or read_json(gate).get("data_digest") != dataset.digest:
            raise WhosthatError("this data has not passed validation. Run `dvc repro validate`.")
        return dataset

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        images, clean = np.empty((len(rows), self.side, self.side), np.uint8), self.is_clean[rows]
        images[clean] = self.silhouettes.pixels(rows[clean])
        images[~clean] = self.noise.pixels(rows[~clean] - len(self.silhouettes))
        return images

    def training_rows(self, noise_tiers: list[str], all_outlines: bool = False) -> np.ndarray:
        """With all outlines, each still brings as many noisy copies as a training outline does."""
        allowed = (self.images["split"] == "train").to_numpy()
        if all_outlines:
            spare = ~self.noise.manifest["instance"].isin(FAMILIAR_SPLITS)
            allowed = np.concatenate([np.ones(len(self.silhouettes), bool), spare])
        return np.flatnonzero(allowed & self.images["tier"].isin(["clean", *noise_tiers]))

    def sets(self, split: str, names: list[str] | None = None) -> dict[str, np.ndarray]:
        sets = named_sets(self.images, split)
        if empty := [name for name in names or [] if name not in sets]:
            raise WhosthatError(
                f"the {split} set `{empty[0]}` has no images. Those that have: {', '.join(sets)}."
            )
        return sets if names is None else {name: sets[name] for name in names}
