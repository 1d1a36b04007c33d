"""What must be true of colour pictures and their split."""

import great_expectations.expectations as gxe
import pandas as pd

from whosthat.config.colour import PictureSplit
from whosthat.data.picture_set import PictureSet
from whosthat.validation import rules
from whosthat.validation.gate import Outcome, run_rules
from whosthat.validation.rules import Rule


def picture_rules(known_labels: list[str] | None) -> list[Rule]:
    """A user's own classes are whatever their folders are called."""
    undeclared = gxe.ExpectColumnValuesToBeBetween(column="undeclared_copies", max_value=0)
    return [
        rules.stored_bytes(),
        *rules.label_rules("splits", known_labels),
        *rules.split_rules("pixel"),
        Rule(
            "splits.declared",
            "a test of copied training images is named in colour.split.leaked_tests",
            "splits",
            undeclared,
        ),
    ]


def _splits_table(dataset: PictureSet, groups: pd.Series, settings: PictureSplit) -> pd.DataFrame:
    """Hashes and groups come from earlier stages, so that the splitter cannot vouch for itself."""
    stored = dataset.pictures.manifest[["id", "label", "pixel_hash"]].assign(group=groups)
    listed = dataset.images[["id", "label", "picture", "tier", "split"]]
    table = listed.merge(stored.add_prefix("stored_"), "outer", left_on="picture", right_index=True)
    table = table.reset_index(drop=True)
    is_copy = table["tier"] == "copied"
    repeated = table["picture"].mask(is_copy).duplicated() & ~is_copy
    table["listed"] = (table["id"].str.removesuffix("~copied") + table["label"]).mask(repeated)
    table["stored"] = table["stored_id"].str.removesuffix("~copied") + table["stored_label"]
    table["id"] = table["id"].fillna(table["stored_id"])
    table["undeclared_copies"] = (is_copy & ("copied" not in settings.leaked_tests)).astype(int)

    sides = table["split"].mask(is_copy | (table["split"] == "none"))
    table["sides_of_hash"] = sides.groupby(table["stored_pixel_hash"]).transform("nunique")
    table["sides_of_group"] = sides.groupby(table["stored_group"]).transform("nunique")
    trains = (table["tier"] == "clean") & (table["split"] == "train")
    table["training_images"] = trains.groupby(table["label"]).transform("sum")
    return table


def check_pictures(
    dataset: PictureSet, groups: pd.Series, known_labels: list[str] | None, settings: PictureSplit
) -> list[Outcome]:
    tables = {
        "stored": lambda: rules.stored_table([dataset.pictures]),
        "splits": lambda: _splits_table(dataset, groups, settings),
    }
    return run_rules(picture_rules(known_labels), tables)
