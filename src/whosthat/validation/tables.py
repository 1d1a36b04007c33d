"""The tables that the rules look at. Each has an `id` that names the file to blame."""

import hashlib

import numpy as np
import pandas as pd

from whosthat.data.dataset import Dataset
from whosthat.data.shards import Shards
from whosthat.imaging.silhouette import outline_hash


def _lookup(table: pd.DataFrame, column: str) -> pd.Series:
    return table.drop_duplicates("id").set_index("id")[column]


def stored_table(stores: list[Shards]) -> pd.DataFrame:
    tables = []
    for store in stores:
        rows = store.manifest
        shards = {n: store.shard_path(n) for n in rows["shard"].unique()}
        places = rows["shard"].map({n: f"{p.parent.name}/{p.name}" for n, p in shards.items()})
        found = [hashlib.sha256(content).hexdigest() for content in store]
        tables.append(rows[["id", "sha256"]].assign(id=rows["id"] + " in " + places, found=found))
    return pd.concat(tables, ignore_index=True)


def outlines_table(silhouettes: Shards) -> pd.DataFrame:
    found = [outline_hash(np.frombuffer(content, np.uint8)) for content in silhouettes]
    return silhouettes.manifest[["id", "outline_hash"]].assign(found=found)


def labels_table(raw: Shards, dataset: Dataset) -> pd.DataFrame:
    """A raw file stands as its own parent. A missing parent leaves `parent_label` null."""
    files, outlines, noise = raw.manifest, dataset.silhouettes.manifest, dataset.noise.manifest
    lineage = [
        files.assign(parent_label=files["label"]),
        outlines.assign(parent_label=outlines["parent"].map(_lookup(files, "label"))),
        noise.assign(parent_label=noise["parent"].map(_lookup(outlines, "label"))),
    ]
    return pd.concat([rows[["id", "label", "parent_label"]] for rows in lineage], ignore_index=True)


def splits_table(dataset: Dataset) -> pd.DataFrame:
    """Descent comes from the manifests, so that a faulty splitter cannot vouch for itself."""
    outlines, noise = dataset.silhouettes.manifest, dataset.noise.manifest
    stored = pd.concat(
        [
            outlines[["id", "label", "sha256"]].assign(parent=outlines["id"], instance=None),
            noise[["id", "label", "sha256", "parent"]].assign(
                instance=noise["parent"] + noise["tier"] + noise["seed"].astype(str)
            ),
        ],
        ignore_index=True,
    )
    listed = dataset.images[["id", "label", "split", "side", "group", "nearest_iou"]]
    table = listed.join(stored.add_prefix("stored_"), how="outer")
    table["id"] = table["id"].fillna(table["stored_id"])
    table["listed"] = listed["id"] + listed["label"]
    table["stored"] = stored["id"] + stored["label"]

    # Only the noisy copies of a training outline may be in another split than their outline.
    noisy, parent = table["stored_instance"].notna(), table["stored_parent"]
    side = table["split"].mask(noisy & (table["side"] == "train"), "train")
    hashes, groups = (
        parent.map(_lookup(outlines, "outline_hash")),
        parent.map(_lookup(listed, "group")),
    )
    table["sides_of_hash"] = side.groupby(hashes).transform("nunique")
    table["sides_of_group"] = side.groupby(groups).transform("nunique")
    splits = table["split"].where(noisy)
    table["splits_of_instance"] = np.fmax(
        splits.groupby(table["stored_instance"]).transform("nunique"),
        splits.groupby(table["stored_sha256"]).transform("nunique"),
    )
    trains = ~noisy & (table["split"] == "train")
    table["training_outlines"] = trains.groupby(table["label"]).transform("sum")
    return table
