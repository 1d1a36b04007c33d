"""What must be true of silhouettes, their noisy copies and their split."""

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd

from whosthat.config.data import SplitSettings
from whosthat.data.dataset import UNUSED
from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.imaging.silhouette import outline_hash
from whosthat.validation import rules
from whosthat.validation.gate import Outcome, run_rules
from whosthat.validation.rules import Rule


def silhouette_rules(species: list[str], settings: SplitSettings) -> list[Rule]:
    hashed, inherited = rules.equal("outline_hash", "found"), rules.equal("label", "parent_label")
    one_split = rules.at_most_one("splits_of_instance")
    found = [
        rules.stored_bytes(),
        Rule("hashes.outlines", "outline hashes match the stored silhouettes", "outlines", hashed),
        *rules.label_rules("labels", species),
        Rule("labels.inherited", "a child has its parent's label", "labels", inherited),
        *rules.split_rules("outline"),
        Rule("splits.noise", "no noise instance is in two splits", "splits", one_split),
    ]
    if settings.grouping == "near":
        limit = settings.group_iou
        meaning = f"withheld outlines have IoU below {limit} with their species' training outlines"
        far = gxe.ExpectColumnValuesToBeBetween(
            column="nearest_iou", max_value=limit, strict_max=True
        )
        found.append(Rule("splits.distance", meaning, "splits", far))
    return found


def _lookup(table: pd.DataFrame, column: str) -> pd.Series:
    return table.drop_duplicates("id").set_index("id")[column]


def outlines_table(silhouettes: Shards) -> pd.DataFrame:
    found = [outline_hash(np.frombuffer(content, np.uint8)) for content in silhouettes]
    return silhouettes.manifest[["id", "outline_hash"]].assign(found=found)


def labels_table(raw: Shards, dataset: SilhouetteSet) -> pd.DataFrame:
    """A raw file stands as its own parent. A missing parent leaves `parent_label` null."""
    files, outlines, noise = raw.manifest, dataset.silhouettes.manifest, dataset.noise.manifest
    lineage = [
        files.assign(parent_label=files["label"]),
        outlines.assign(parent_label=outlines["parent"].map(_lookup(files, "label"))),
        noise.assign(parent_label=noise["parent"].map(_lookup(outlines, "label"))),
    ]
    return pd.concat([rows[["id", "label", "parent_label"]] for rows in lineage], ignore_index=True)


def splits_table(dataset: SilhouetteSet, barred: pd.Series | None = None) -> pd.DataFrame:
    """Descent comes from the manifests, so that a faulty splitter cannot vouch for itself.

    `barred` marks the outlines that a trial keeps from training and validation.
    """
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
    is_barred = parent.isin([] if barred is None else outlines.loc[barred, "id"])
    table["barred_uses"] = (is_barred & ~side.isin(["test", UNUSED])).astype(int)
    side = side.mask(is_barred & (side == UNUSED))
    hashes, groups = (
        parent.map(_lookup(outlines, "outline_hash")),
        parent.map(_lookup(listed, "group")),
    )
    table["sides_of_hash"] = side.groupby(hashes).transform("nunique")
    table["sides_of_group"] = side.groupby(groups).transform("nunique")
    splits = table["split"].where(noisy & side.notna())
    table["splits_of_instance"] = np.fmax(
        splits.groupby(table["stored_instance"]).transform("nunique"),
        splits.groupby(table["stored_sha256"]).transform("nunique"),
    )
    trains = ~noisy & (table["split"] == "train")
    table["training_images"] = trains.groupby(table["label"]).transform("sum")
    table.loc[is_barred.groupby(table["label"]).transform("all").eq(True), "training_images"] = None
    return table


def check_silhouettes(
    raw: Shards,
    dataset: SilhouetteSet,
    species: list[str],
    settings: SplitSettings,
    barred: pd.Series | None = None,
) -> list[Outcome]:
    tables = {
        "stored": lambda: rules.stored_table([raw, dataset.silhouettes, dataset.noise]),
        "outlines": lambda: outlines_table(dataset.silhouettes),
        "labels": lambda: labels_table(raw, dataset),
        "splits": lambda: splits_table(dataset, barred),
    }
    found = silhouette_rules(species, settings)
    if barred is not None:
        never = gxe.ExpectColumnValuesToBeBetween(column="barred_uses", max_value=0)
        meaning = "nothing that the trial leaves out trains or validates"
        found.append(Rule("splits.barred", meaning, "splits", never))
    return run_rules(found, tables)
