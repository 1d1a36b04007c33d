"""The split table, its named tests, and its images as models see them.

Silhouettes, colour pictures and trials all have this one table. docs/reference.md explains it.
"""

import hashlib
import io
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from whosthat.config.data import COPIED, COPIED_LEAKED, UNSEEN
from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.imaging.deep import Range
from whosthat.imaging.preprocess import on_scale, square_pixels, to_input
from whosthat.storage import INDEX, digest_of, read_document, read_json, verify, write_index
from whosthat.workspace import Workspace

TABLE = "images.parquet"
COLUMNS = ["id", "label", "group", "parent", "role", "tier", "split", "parent_split", "item"]
# How near a withheld outline is to training.
OVERLAP = {"far": False, "nearest": None, "nearest_iou": np.nan, "nearest_mirrored": np.nan}
SPLITS = ("train", "validation", "test")
UNUSED = "unused"  # the split of an image that is left out
FAMILIAR_SPLITS = {0: "test", 1: "validation"}  # by noise instance
STORES = {"silhouette": ["silhouettes", "noise"], "colour": ["pictures"]}
ODD = 0.01  # share of the deep pictures that may reach beyond their scale
MOST_BYTES_KEPT = 2**28  # a larger set of pictures is decoded again on each pass


def stable_hash(seed: int, *names: str) -> float:
    """A number in [0, 1), so that a draw depends neither on order nor on what else is drawn."""
    digest = hashlib.sha256("/".join([str(seed), *names]).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def split_table(images: pd.DataFrame) -> pd.DataFrame:
    absent = {name: value for name, value in OVERLAP.items() if name not in images}
    return images.assign(**absent)[[*COLUMNS, *OVERLAP]]


def write_split(folder: Path, images: pd.DataFrame, stores: list[Shards]) -> None:
    folder.mkdir()
    images.to_parquet(folder / TABLE, index=False)
    write_index(folder, "split", shards=[store.digest for store in stores])


def _from_version_1(old: pd.DataFrame) -> pd.DataFrame:
    """It had other columns for silhouettes than for pictures."""
    role = old["tier"].replace("clean", "original")
    if "picture" not in old:
        new = old.assign(role=role.where(old["tier"] == "clean", "noisy"), item=old.index)
        return split_table(new.rename(columns={"outline": "parent", "side": "parent_split"}))
    new = old.assign(role=role, tier="clean", split=old["split"].replace("none", UNUSED))
    parents = new.iloc[old["picture"]].set_axis(old.index)
    return split_table(
        new.assign(item=old["picture"], parent=parents["id"], parent_split=parents["split"])
    )


def named_sets(images: pd.DataFrame, split: str) -> dict[str, np.ndarray]:
    """Rows of each non-empty test, or of the validation set of the same name."""
    chosen, role = images["split"] == split, images["role"]
    if tiers := images.loc[role == "noisy", "tier"].unique().tolist():
        familiar = images["parent_split"] == "train"
        masks = {f"familiar-{tier}": familiar & (images["tier"] == tier) for tier in tiers}
        for tier in [*tiers, "clean"]:
            masks[f"withheld-{tier}"] = ~familiar & (images["tier"] == tier)
        masks["withheld-far"] = images["far"]
    else:
        masks = {UNSEEN: role == "original"}
    masks = {name: mask & chosen for name, mask in masks.items()}
    # As in the colour study, the copies are both a test and what stops its training.
    masks[COPIED if split == "test" else COPIED_LEAKED] = role == COPIED
    return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}


def open_stores(workspace: Workspace, verify_shards: bool = True) -> list[Shards]:
    """The originals, and then their noisy copies if there are any."""
    return [Shards(workspace.data(name), verify_shards) for name in STORES[workspace.task]]


class Dataset:
    """Silhouettes have the size at which they are stored; pictures take the one that is asked."""

    def __init__(
        self,
        workspace: Workspace,
        image_size: int = 96,
        trim: bool = False,
        verify_shards: bool = True,
    ) -> None:
        self.stores, self._gate = open_stores(workspace, verify_shards), workspace.gate
        self.originals = self.stores[0]
        index = read_document(workspace.split / INDEX, "split")
        verify(workspace.split / TABLE, index["files"][TABLE])
        if index["shards"] != [store.digest for store in self.stores]:
            raise WhosthatError("the split was made from other images. Run `dvc repro`.")
        self.images = pd.read_parquet(workspace.split / TABLE)
        if index["version"] == 1:
            self.images = _from_version_1(self.images)
        self.digest = digest_of([*index["shards"], index["digest"]])

        classes = self.originals.manifest.drop_duplicates("label").sort_values(["species", "label"])
        classes = classes[classes["label"].isin(self.images.query("split != @UNUSED")["label"])]
        self.labels: list[str] = classes["label"].tolist()
        self.numbers: list[int | None] = [number or None for number in classes["species"]]
        self.targets = pd.Index(self.labels).get_indexer(self.images["label"])
        self.is_original = (self.images["role"] == "original").to_numpy()

        self._items, self._kept = self.images["item"].to_numpy(), dict[int, np.ndarray]()
        self.colour: dict[str, Any] | None = None  # how a picture becomes pixels
        if workspace.task == "colour":
            bound = int(self.originals.manifest["bound"].iloc[0])
            self.colour = {"longest_side": bound, "trim": trim}
            if "encoding" in self.originals.manifest:
                self.colour["scales"] = self._scales()
        self.image_size = image_size if self.colour else self.originals.image_size
        self.batch = 16 if self.colour else 64  # images to predict at once

    def _scales(self) -> dict[str, list[float]]:
        """Black and white for each deep encoding, from the pictures that train."""
        trained = self.originals.manifest.iloc[self._items[self.images["split"] == "train"]]
        return {
            name: [own["low"].quantile(ODD, "lower"), own["high"].quantile(1 - ODD, "higher")]
            for name, own in trained.groupby("encoding")
        }

    def _range(self, item: int) -> Range | None:
        if "encoding" not in (manifest := self.originals.manifest):
            return None
        found = Range(*(manifest.at[item, key] for key in Range._fields))
        return found if isinstance(found.encoding, str) else None

    def require_validated(self) -> None:
        if not self._gate.exists() or read_json(self._gate).get("data_digest") != self.digest:
            raise WhosthatError("this data has not passed validation. Run `dvc repro`.")

    def picture(self, row: int) -> Image.Image:
        picture = Image.open(io.BytesIO(self.originals.item(item := self._items[row]).tobytes()))
        return on_scale(picture, self._range(item), (self.colour or {}).get("scales", {}))

    def _square(self, row: int, trim: bool) -> np.ndarray:
        if (pixels := self._kept.get(self._items[row])) is None:
            pixels = square_pixels(self.picture(row), self.image_size, trim)
            if len(self.originals) * pixels.nbytes <= MOST_BYTES_KEPT:
                self._kept[self._items[row]] = pixels
        return pixels

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """Bytes, as (n, size, size) for silhouettes and (n, size, size, 3) for pictures."""
        if self.colour:
            return np.stack([self._square(row, self.colour["trim"]) for row in rows])
        images = np.empty((len(rows), self.image_size, self.image_size), np.uint8)
        items = self._items[rows]
        for store in self.stores:
            inside = (items >= 0) & (items < len(store))
            images[inside], items = store.pixels(items[inside]), items - len(store)
        return images

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return to_input(self.pixels(rows))

    def contents(self, rows: np.ndarray) -> list[str]:
        """For each row, a text that differs whenever its input does. It decodes nothing."""
        steps: dict[str, Any] = dict(self.colour or {}, size=self.image_size)
        scales, items = steps.pop("scales", {}), self._items[rows]
        ranges = [own and (own, scales.get(own.encoding)) for own in map(self._range, items)]
        return [
            f"{key} {own} {steps}" for key, own in zip(self._hashes[items], ranges, strict=True)
        ]

    @cached_property
    def _hashes(self) -> np.ndarray:
        return np.concatenate([store.manifest["sha256"].to_numpy() for store in self.stores])

    def training_rows(
        self, stored_noise: list[str], extra: bool = False, refit: bool = False
    ) -> np.ndarray:
        """A refit takes the withheld originals too, with the noisy copies of a training one."""
        allowed = (self.images["split"] == "train").to_numpy()
        if refit:
            spare = [~store.manifest["instance"].isin(FAMILIAR_SPLITS) for store in self.stores[1:]]
            allowed = np.concatenate([np.ones(len(self.originals), bool), *spare])[self._items]
            allowed &= ~self.images["group"].isin(self.images["group"][self.calibration_rows])
        wanted = self.is_original | self.images["tier"].isin(stored_noise)
        return np.flatnonzero(allowed & (wanted | (extra & (self.images["role"] == "extra"))))

    @cached_property
    def calibration_rows(self) -> np.ndarray:
        """Half of the clean validation groups. A refit leaves them out, to be measured on them."""
        images = self.images.iloc[self.sets("validation", [self.main_test])[self.main_test]]
        groups = sorted(set(images["group"]), key=lambda group: stable_hash(0, "held", str(group)))
        return images.index[images["group"].isin(groups[::2])].to_numpy()

    def sets(self, split: str, names: list[str] | None = None) -> dict[str, np.ndarray]:
        """Rows of each non-empty test or validation set."""
        sets = named_sets(self.images, split)
        if empty := [name for name in names or [] if name not in sets]:
            raise WhosthatError(
                f"the {split} set `{empty[0]}` has no images. Those that have: {', '.join(sets)}."
            )
        return sets if names is None else {name: sets[name] for name in names}

    @property
    def main_test(self) -> str:
        """The one of clean images that training never saw."""
        return UNSEEN if self.colour else "withheld-clean"
