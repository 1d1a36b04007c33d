"""Each rule of the gate for colour pictures, proved with a planted fault."""

import shutil

import pytest
from support.project import flip_byte

from whosthat.data.dataset import Dataset
from whosthat.data.picture_split import read_groups
from whosthat.data.validate import Gate
from whosthat.workspace import Workspace

LABELS = ["blue", "green", "red"]


def first(data, side):
    return data.images.query(f"split == '{side}'").index[0]


def change(column, value):
    def plant(data, groups):
        data.images.loc[first(data, "test"), column] = value

    return plant


def join_groups(data, groups):
    groups[first(data, "test")] = groups[first(data, "train")]


def copy_a_hash(data, groups):
    stored = data.originals.manifest
    stored.loc[first(data, "test"), "pixel_hash"] = stored.loc[first(data, "train"), "pixel_hash"]


def list_a_training_picture_as_a_test(data, groups):
    data.images.loc[len(data.images)] = data.images.loc[first(data, "train")].replace(
        "train", "test"
    )


def withhold_a_class(data, groups):
    data.images.loc[data.images["label"] == "red", "split"] = "test"


FAULTS = [
    ("hashes.bytes", lambda data, groups: flip_byte(data.originals.shard_path(0))),
    ("hashes.pixels", copy_a_hash),
    ("labels.present", change("label", None)),
    ("labels.known", change("label", "mauve")),
    ("splits.complete", change("label", "red")),
    ("splits.complete", lambda data, groups: setattr(data, "images", data.images[1:])),
    ("splits.complete", list_a_training_picture_as_a_test),
    ("splits.assigned", lambda data, groups: data.images.replace("test", None, inplace=True)),
    ("splits.hashes", copy_a_hash),
    ("splits.groups", join_groups),
    ("splits.groups", lambda data, groups: groups.__setitem__(first(data, "test"), None)),
    ("splits.groups", list_a_training_picture_as_a_test),
    ("splits.classes", withhold_a_class),
]


@pytest.fixture
def broken_rules(pictured, tmp_path):
    workspace, params = pictured
    shutil.copytree(workspace.root / "data", tmp_path / "data")
    own = Workspace(tmp_path).colour(False)
    data = Dataset(own)
    groups = read_groups(own.data("duplicates"), data.originals.digest)

    def check(plant, **settings):
        plant(data, groups)
        outcomes = Gate(
            data, params.split.model_copy(update=settings), LABELS, groups=groups
        ).check()
        return {outcome.rule: outcome.offenders for outcome in outcomes if not outcome.passed}

    return check


@pytest.mark.parametrize(("rule", "plant"), FAULTS, ids=[rule for rule, _ in FAULTS])
def test_a_planted_fault_names_its_rule_and_files(broken_rules, rule, plant):
    assert ".jpg" in broken_rules(plant)[rule][0]


def test_copies_pass_only_if_the_parameters_declare_them(broken_rules):
    assert broken_rules(lambda *_: None) == {}
    broken = broken_rules(lambda *_: None, leaked_tests=[])
    assert list(broken) == ["splits.declared"]
    assert len(broken["splits.declared"]) == 9


def test_every_rule_has_a_planted_fault(pictured):
    planted = {"splits.declared", *(rule for rule, _ in FAULTS)}
    assert {
        rule.name for rule in Gate(Dataset(pictured[0]), pictured[1].split, LABELS).rules()
    } == planted
