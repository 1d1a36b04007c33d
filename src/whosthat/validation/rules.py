"""Rules for silhouettes and pictures alike. A table's `id` names the file to blame."""

import hashlib
from dataclasses import dataclass

import great_expectations.expectations as gxe
import pandas as pd

from whosthat.data.shards import Shards


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    table: str
    expectation: gxe.Expectation


def equal(first: str, second: str) -> gxe.Expectation:
    # By default, a row with nulls on both sides would pass.
    return gxe.ExpectColumnPairValuesToBeEqual(
        column_A=first, column_B=second, ignore_row_if="neither"
    )


def at_most_one(column: str) -> gxe.Expectation:
    return gxe.ExpectColumnValuesToBeBetween(column=column, max_value=1)


def stored_table(stores: list[Shards]) -> pd.DataFrame:
    tables = []
    for store in stores:
        rows = store.manifest
        shards = {n: store.shard_path(n) for n in rows["shard"].unique()}
        places = rows["shard"].map({n: f"{p.parent.name}/{p.name}" for n, p in shards.items()})
        found = [hashlib.sha256(content).hexdigest() for content in store]
        tables.append(rows[["id", "sha256"]].assign(id=rows["id"] + " in " + places, found=found))
    return pd.concat(tables, ignore_index=True)


def stored_bytes() -> Rule:
    return Rule(
        "hashes.bytes", "stored bytes match the manifest", "stored", equal("sha256", "found")
    )


def label_rules(table: str, species: list[str] | None) -> list[Rule]:
    present = gxe.ExpectColumnValuesToNotBeNull(column="label")
    rules = [Rule("labels.present", "no label is null", table, present)]
    if species is not None:
        known = gxe.ExpectColumnValuesToBeInSet(column="label", value_set=species)
        rules.append(Rule("labels.known", "every label is a known species", table, known))
    return rules


def split_rules(hashed: str) -> list[Rule]:
    assigned = gxe.ExpectColumnValuesToNotBeNull(column="split")
    trained = gxe.ExpectColumnValuesToBeBetween(column="training_images", min_value=1)
    rules = {
        "complete": ("the split lists each stored image with its label", equal("listed", "stored")),
        "assigned": ("every image is in a split", assigned),
        "hashes": (f"no {hashed} hash crosses the boundary", at_most_one("sides_of_hash")),
        "groups": ("no group crosses the boundary", at_most_one("sides_of_group")),
        "classes": ("every class is in training", trained),
    }
    return [Rule(f"splits.{name}", text, "splits", test) for name, (text, test) in rules.items()]
