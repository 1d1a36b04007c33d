"""What must be true of the data before anything trains on it."""

from dataclasses import dataclass

import great_expectations.expectations as gxe

from whosthat.config.data import SplitSettings


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    table: str
    expectation: gxe.Expectation


def _equal(first: str, second: str) -> gxe.Expectation:
    # By default, a row with nulls on both sides would pass.
    return gxe.ExpectColumnPairValuesToBeEqual(
        column_A=first, column_B=second, ignore_row_if="neither"
    )


def _at_most_one(column: str) -> gxe.Expectation:
    return gxe.ExpectColumnValuesToBeBetween(column=column, max_value=1)


def all_rules(species: list[str], settings: SplitSettings) -> list[Rule]:
    rules = [
        Rule(
            "hashes.bytes",
            "stored bytes match the manifest",
            "stored",
            _equal("sha256", "found"),
        ),
        Rule(
            "hashes.outlines",
            "outline hashes match the stored silhouettes",
            "outlines",
            _equal("outline_hash", "found"),
        ),
        Rule(
            "labels.present",
            "no label is null",
            "labels",
            gxe.ExpectColumnValuesToNotBeNull(column="label"),
        ),
        Rule(
            "labels.known",
            "every label is a known species",
            "labels",
            gxe.ExpectColumnValuesToBeInSet(column="label", value_set=species),
        ),
        Rule(
            "labels.inherited",
            "a child has its parent's label",
            "labels",
            _equal("label", "parent_label"),
        ),
        Rule(
            "splits.complete",
            "the split lists each stored image with its label",
            "splits",
            _equal("listed", "stored"),
        ),
        Rule(
            "splits.assigned",
            "every image is in a split",
            "splits",
            gxe.ExpectColumnValuesToNotBeNull(column="split"),
        ),
        Rule(
            "splits.hashes",
            "no outline hash crosses the boundary",
            "splits",
            _at_most_one("sides_of_hash"),
        ),
        Rule(
            "splits.groups",
            "no group crosses the boundary",
            "splits",
            _at_most_one("sides_of_group"),
        ),
        Rule(
            "splits.noise",
            "no noise instance is in two splits",
            "splits",
            _at_most_one("splits_of_instance"),
        ),
        Rule(
            "splits.classes",
            "every class is in training",
            "splits",
            gxe.ExpectColumnValuesToBeBetween(column="training_outlines", min_value=1),
        ),
    ]
    if settings.grouping == "near":
        rules.append(
            Rule(
                "splits.distance",
                f"withheld outlines have IoU below {settings.group_iou} with their species' "
                "training outlines",
                "splits",
                gxe.ExpectColumnValuesToBeBetween(
                    column="nearest_iou", max_value=settings.group_iou, strict_max=True
                ),
            )
        )
    return rules
