"""The gate: what must be true of the images and their split before anything trains on them.

Nothing is taken from the splitter on trust. Descent comes from the manifests; hashes, groups of
outlines and their IoU come from the pixels, by other code than the splitter's.
"""

import hashlib
import io
from dataclasses import dataclass
from itertools import pairwise

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from whosthat.config.data import COPIED, RAW, PictureSplit, SplitSettings
from whosthat.config.params import ColourParams, SilhouetteParams
from whosthat.data.dataset import SPLITS, UNUSED, Dataset
from whosthat.data.gate import Outcome, Rule, between, equal, open_gate, run_rules
from whosthat.data.outline_split import barred
from whosthat.data.picture_split import read_groups
from whosthat.data.shards import Shards
from whosthat.data.species import REGIONS, species_names, with_region
from whosthat.data.split import store_outline_split
from whosthat.imaging.preprocess import pixel_hash
from whosthat.imaging.silhouette import outline_hash, outline_mask
from whosthat.workspace import Workspace


def _lookup(table: pd.DataFrame, column: str) -> pd.Series:
    return table.drop_duplicates("id").set_index("id")[column]


def _spread(splits: pd.Series, keys: pd.Series) -> pd.Series:
    """In how many splits each row's key occurs. A null key could hide a leak, and so fails."""
    return splits.groupby(keys).transform("nunique").fillna(np.inf)


def _ious(masks: np.ndarray) -> np.ndarray:
    """(n, n): between all outlines, with each as it is or mirrored, whichever overlaps more."""
    plain, mirrored = (m.reshape(len(m), -1).astype(np.float32) for m in (masks, masks[..., ::-1]))
    shared, areas = np.maximum(plain @ plain.T, plain @ mirrored.T).astype(float), plain.sum(axis=1)
    return shared / np.maximum(areas + areas[:, None] - shared, 1)


def measure_outlines(dataset: Dataset, settings: SplitSettings) -> pd.DataFrame:
    """For each outline: its `group`, and if it is withheld, its `iou` with training."""
    outlines = dataset.originals.manifest
    splits = outlines["id"].map(_lookup(dataset.images, "split"))
    nearest, shapes, links = np.full(len(outlines), np.nan), [b""] * len(outlines), []
    for rows in outlines.groupby("label").indices.values():
        masks = outline_mask(dataset.originals.pixels(rows))
        ious, trains = _ious(masks), (splits.iloc[rows] == "train").to_numpy()
        nearest[rows] = ious[:, trains].max(axis=1, initial=0)
        links.append(rows[np.argwhere(ious >= settings.group_iou)])
        for row, mask in zip(rows, masks, strict=True):
            shapes[row] = min(np.packbits(view).tobytes() for view in (mask, mask[:, ::-1]))
    keys = [pd.Series(shapes), outlines["parent"]]
    if settings.grouping == "hash":
        keys, links = [outlines["outline_hash"]], []
    places = pd.Series(np.arange(len(outlines)))
    links += [np.c_[places, places.groupby(key, dropna=False).transform("min")] for key in keys]
    first, second = np.concatenate(links).T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(outlines),) * 2)
    measures = {"group": connected_components(graph, directed=False)[1], "iou": nearest}
    return pd.DataFrame(measures).assign(iou=lambda t: t["iou"].where(splits.isin(SPLITS[1:])))


@dataclass
class Gate:
    """The tables and rules for one data set. Each field that is given brings its rules."""

    dataset: Dataset
    settings: SplitSettings | PictureSplit
    known_labels: list[str] | None = None  # a user's classes are whatever their folders are called
    raw: Shards | None = None  # the files that outlines came from
    groups: pd.Series | None = None  # of pictures, from the `duplicates` stage
    barred: pd.Series | None = None  # the outlines that a trial keeps from training and validation

    @property
    def _outline_settings(self) -> SplitSettings | None:
        return self.settings if isinstance(self.settings, SplitSettings) else None

    @property
    def _hash(self) -> str:
        return "pixel" if self.dataset.colour else "outline"

    def stored_table(self) -> pd.DataFrame:
        tables = []
        for store in filter(None, [self.raw, *self.dataset.stores]):
            rows = store.manifest
            shards = {n: store.shard_path(n) for n in rows["shard"].unique()}
            places = rows["shard"].map({n: f"{p.parent.name}/{p.name}" for n, p in shards.items()})
            found = [hashlib.sha256(content).hexdigest() for content in store]
            tables.append(rows[["sha256"]].assign(id=rows["id"] + " in " + places, found=found))
        return pd.concat(tables, ignore_index=True)

    def _hash_of(self, content: bytes) -> str | None:
        if not self.dataset.colour:
            return outline_hash(np.frombuffer(content, np.uint8))
        try:
            return pixel_hash(Image.open(io.BytesIO(content)))
        except (OSError, SyntaxError):  # `hashes.bytes` names the damage
            return None

    def pixels_table(self) -> pd.DataFrame:
        originals = self.dataset.originals
        listed = originals.manifest[f"{self._hash}_hash"]
        found = list(map(self._hash_of, originals))
        return originals.manifest[["id"]].assign(listed=listed, found=found)

    def labels_table(self) -> pd.DataFrame:
        """An image without a parent stands as its own. A missing parent leaves a null."""
        if self.raw is None:
            return self.dataset.images.assign(parent_label=self.dataset.images["label"])
        manifests = [store.manifest for store in (self.raw, *self.dataset.stores)]
        lineage = [manifests[0].assign(parent_label=manifests[0]["label"])]
        for parents, children in pairwise(manifests):
            lineage.append(
                children.assign(parent_label=children["parent"].map(_lookup(parents, "label")))
            )
        return pd.concat([t[["id", "label", "parent_label"]] for t in lineage], ignore_index=True)

    def _stored_items(self) -> pd.DataFrame:
        """A row for each stored image, with the hash, group and IoU of its original."""
        manifest, *noise = (store.manifest for store in self.dataset.stores)
        originals = manifest[["id"]].assign(hash=manifest[f"{self._hash}_hash"], barred=False)
        if settings := self._outline_settings:
            originals = originals.join(measure_outlines(self.dataset, settings))
        else:
            originals = originals.assign(group=self.groups, iou=np.nan)
            originals["subject"] = manifest.get("subject")
        if self.barred is not None:
            originals["barred"] = self.barred
        role = np.where(manifest.get("extra", False), "extra", "original")
        kept = ["id", "label", "sha256"]
        items = [manifest[kept].assign(parent=manifest["id"], instance=None, kind=role + "clean")]
        for rows in noise:
            instance = rows["parent"] + rows["tier"] + rows["seed"].astype(str)
            items.append(
                rows[[*kept, "parent"]].assign(instance=instance, kind="noisy" + rows["tier"])
            )
        inherited = originals.drop_duplicates("id").set_index("id")
        return pd.concat(items, ignore_index=True).join(inherited, on="parent")

    def splits_table(self) -> pd.DataFrame:
        stored = self._stored_items().add_prefix("stored_")
        table = self.dataset.images.merge(stored, "outer", left_on="item", right_index=True)
        table = table.reset_index(drop=True)
        is_copy, is_noisy = table["role"] == COPIED, table["stored_instance"].notna()
        is_barred, is_original = table["stored_barred"].eq(True), table["role"] == "original"

        repeated = table["item"].mask(is_copy).duplicated() & ~is_copy
        name = table["id"].mask(is_copy, table["id"].str.removesuffix("~copied"))
        # The role, the tier and the parent's split decide which test an image joins.
        role = table["role"].mask(is_copy & bool(self.dataset.colour), "original")
        listed = name + table["label"] + role + table["tier"] + table["parent_split"]
        table["listed"] = listed.mask(repeated)
        table["stored"] = table["stored_id"] + table["stored_label"] + table["stored_kind"]
        table["stored"] += table["stored_parent"].map(_lookup(self.dataset.images, "split"))
        table["id"] = table["id"].fillna(table["stored_id"])
        table["assigned"] = table["split"].isin([*SPLITS, UNUSED]).astype(int)
        table["copies"] = is_copy.astype(int)

        # Only the noisy copies of a training outline may be in another split than their outline.
        splits = table["split"].mask(is_noisy & (table["parent_split"] == "train"), "train")
        table["barred_uses"] = (is_barred & ~splits.isin(["test", UNUSED])).astype(int)
        may_be_unused = is_barred | (table["role"] == "extra")
        splits = splits.mask(is_copy | (may_be_unused & (splits == UNUSED)))
        table["splits_of_hash"] = _spread(splits, table["stored_hash"])
        table["splits_of_group"] = np.maximum(
            _spread(splits, table["stored_group"]), _spread(splits, table["group"])
        )
        if self.dataset.colour:
            subjects = table["stored_subject"]
            table["splits_of_subject"] = _spread(splits, subjects).where(subjects.notna())
        noisy_splits = table["split"].where(is_noisy & splits.notna())
        table["splits_of_instance"] = np.maximum(
            _spread(noisy_splits, table["stored_instance"]),
            _spread(noisy_splits, table["stored_sha256"]),
        ).where(is_noisy)
        trains = is_original & ~is_noisy & (table["split"] == "train")
        table["training_images"] = trains.groupby(table["label"]).transform("sum")
        is_new = is_barred.groupby(table["label"]).transform("all").eq(True)
        table.loc[is_new, "training_images"] = None

        if settings := self._outline_settings:
            is_far = ~is_noisy & (table["stored_iou"] < settings.far_iou)
            is_same = np.isclose(table["nearest_iou"], table["stored_iou"], equal_nan=True)
            table["overlap_agrees"] = (is_same & table["far"].eq(is_far)).astype(int)
        return table

    def rules(self) -> list[Rule]:
        present = gxe.ExpectColumnValuesToNotBeNull(column="label")
        bytes_match, hashes_match = equal("sha256", "found"), equal("listed", "found")
        hashes = f"{self._hash} hashes match the stored images"
        rules = [
            Rule("hashes.bytes", "stored bytes match the manifest", "stored", bytes_match),
            Rule(f"hashes.{self._hash}s", hashes, "pixels", hashes_match),
            Rule("labels.present", "no label is null", "labels", present),
        ]
        if self.known_labels is not None:
            known = gxe.ExpectColumnValuesToBeInSet(column="label", value_set=self.known_labels)
            rules.append(Rule("labels.known", "every label is a known species", "labels", known))
        if self.raw is not None:
            same = equal("label", "parent_label")
            rules.append(Rule("labels.inherited", "a child has its parent's label", "labels", same))

        def require(name: str, meaning: str, column: str, **limits: float) -> None:
            rules.append(Rule(f"splits.{name}", meaning, "splits", between(column, **limits)))

        complete = "the split lists each stored image, with its label, role and tier"
        rules.append(Rule("splits.complete", complete, "splits", equal("listed", "stored")))
        require("assigned", "every image is in a split", "assigned", min_value=1)
        require("hashes", f"no {self._hash} hash is in two splits", "splits_of_hash", max_value=1)
        require("groups", "no group is null, or in two splits", "splits_of_group", max_value=1)
        require("classes", "every class is in training", "training_images", min_value=1)
        if "subject" in self.dataset.originals.manifest:
            meaning = "no group of your own, such as a patient, is in two splits"
            require("subjects", meaning, "splits_of_subject", max_value=1)
        is_declared = COPIED in getattr(self.settings, "leaked_tests", [])
        if self.dataset.colour:
            meaning = "a test of copied training images is named in colour.split.leaked_tests"
            require("declared", meaning, "copies", max_value=int(is_declared))
        if settings := self._outline_settings:
            meaning = "no noise instance is in two splits"
            require("noise", meaning, "splits_of_instance", max_value=1)
            meaning = "the listed IoU with training, and `far`, are those of the pixels"
            require("overlap", meaning, "overlap_agrees", min_value=1)
            if settings.grouping == "near":
                meaning = f"withheld outlines have IoU below {settings.group_iou} with training"
                limit = settings.group_iou
                require("distance", meaning, "stored_iou", max_value=limit, strict_max=True)
        if self.barred is not None:
            meaning = "nothing that the trial leaves out trains or validates"
            require("barred", meaning, "barred_uses", max_value=0)
        return rules

    def check(self) -> list[Outcome]:
        tables = {
            "stored": self.stored_table,
            "pixels": self.pixels_table,
            "labels": self.labels_table,
            "splits": self.splits_table,
        }
        return run_rules(self.rules(), tables)


def _outline_gate(workspace: Workspace, settings: SplitSettings) -> Gate:
    # The rules check each item's bytes, and so can name the images that a damaged shard held.
    raw = Shards(workspace.data("raw"), verify_shards=False)
    species = list(species_names(workspace.species_table).values())
    return Gate(Dataset(workspace, verify_shards=False), settings, species, raw)


def validate_silhouettes(workspace: Workspace, params: SilhouetteParams) -> None:
    gate = _outline_gate(workspace, params.split)
    open_gate(workspace, gate.check(), gate.dataset.digest)


def split_trial(workspace: Workspace, params: SilhouetteParams, name: str) -> None:
    """Make one trial's split, and take it through the gate."""
    assert params.trials
    trial, workspace = params.trials.splits[name], workspace.on_split(name)
    store_outline_split(workspace, settings := trial.over(params.split), trial)
    gate = _outline_gate(workspace, settings)
    gate.barred = barred(gate.dataset.originals.manifest, trial, settings.seed)
    open_gate(workspace, gate.check(), gate.dataset.digest)


def validate_colour(workspace: Workspace, params: ColourParams) -> None:
    dataset, known = Dataset(workspace, verify_shards=False), None
    if params.pictures.images == RAW:
        names = species_names(workspace.species_table).values()
        known = [with_region(name, form) for name in names for form in ("default", *REGIONS)]
    groups = read_groups(workspace.data("duplicates"), dataset.originals.digest)
    open_gate(workspace, Gate(dataset, params.split, known, groups=groups).check(), dataset.digest)
