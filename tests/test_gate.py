"""Each rule of the gate, proved with a planted fault."""

import numpy as np
import pytest
from support.project import flip_byte

from whosthat.data.dataset import Dataset
from whosthat.data.gate import require_passed
from whosthat.data.shards import Shards
from whosthat.data.species import species_names
from whosthat.data.validate import Gate
from whosthat.errors import WhosthatError


def first(table, query):
    return table.query(query).index[0]


def change(table, row, **values):
    for column, value in values.items():
        table.loc[row, column] = value
    return table.loc[row, "id"]


def damage_a_shard(raw, data):
    flip_byte(data.stores[1].shard_path(0), 3 * 48 * 48)
    return data.stores[1].manifest.loc[3, "id"]


def copy_a_training_hash(raw, data):
    outlines, images = data.originals.manifest, data.images
    known = outlines.loc[first(images, "parent_split == 'train'"), "outline_hash"]
    return change(outlines, first(images, "parent_split == 'test'"), outline_hash=known)


def join_a_training_group(raw, data):
    group = data.images.loc[first(data.images, "parent_split == 'train'"), "group"]
    return change(data.images, first(data.images, "parent_split == 'validation'"), group=group)


def reuse_noise(column):
    def plant(raw, data):
        noise = data.stores[1].manifest
        row = first(data.images, "parent_split == 'train' and split == 'test'") - len(
            data.originals
        )
        return change(noise, row + 2, **{column: noise.loc[row, column]})

    return plant


def withhold_a_whole_species(raw, data):
    rows = data.images.query("label == 'Ivysaur'").index
    return change(data.images, rows, parent_split="test", split="test").iloc[0]


def withhold_a_near_copy(raw, data):
    """As a faulty splitter would: its own groups and IoU show nothing."""
    row = first(data.images, "split == 'test'")
    label = data.images.at[row, "label"]
    copy = data.pixels(np.array([first(data.images, f"split == 'train' and label == {label!r}")]))
    copy = copy[0, :, ::-1].copy()
    copy[0, 0] = 0
    with data.originals.shard_path(0).open("r+b") as shard:
        shard.seek(data.originals.manifest.at[row, "offset"])
        shard.write(copy.tobytes())
    return data.images.at[row, "id"]


def withhold_one_frame(raw, data):
    frames = data.images["id"].str.contains(".gif#1") & (data.images["split"] == "train")
    row = frames.idxmax()
    return change(data.images, row, split="test", parent_split="test", group="its own")


def in_split(query, **values):
    return lambda raw, data: change(data.images, first(data.images, query), **values)


def drop_the_last_row(raw, data):
    data.images = data.images[:-1]
    return data.stores[1].manifest["id"].iloc[-1]


FAULTS = [
    ("hashes.bytes", damage_a_shard),
    ("hashes.bytes", lambda raw, data: change(raw.manifest, 2, sha256=None)),
    ("hashes.outlines", lambda raw, data: change(data.originals.manifest, 1, outline_hash="0")),
    ("labels.present", lambda raw, data: change(raw.manifest, 0, label=None)),
    ("labels.known", lambda raw, data: change(raw.manifest, 0, label="Agumon")),
    ("labels.inherited", lambda raw, data: change(data.stores[1].manifest, 5, label="Mew")),
    ("labels.inherited", lambda raw, data: change(data.originals.manifest, 5, parent="gone")),
    ("splits.complete", in_split("tier == 'hard'", label="Mew")),
    ("splits.complete", in_split("tier == 'hard'", tier="moderate")),
    ("splits.complete", in_split("split == 'train'", role="copied", split="test")),
    ("splits.complete", in_split("split == 'test'", parent_split="train")),
    ("splits.complete", drop_the_last_row),
    ("splits.assigned", in_split("tier == 'hard'", split=None)),
    ("splits.hashes", copy_a_training_hash),
    ("splits.hashes", in_split("parent_split == 'test' and tier == 'hard'", split="train")),
    (
        "splits.hashes",
        in_split("parent_split == 'test' and tier == 'hard'", split="train", parent_split="train"),
    ),
    ("splits.groups", join_a_training_group),
    ("splits.groups", in_split("parent_split == 'train' and tier == 'clean'", split="test")),
    ("splits.noise", reuse_noise("seed")),
    ("splits.noise", reuse_noise("sha256")),
    ("splits.classes", withhold_a_whole_species),
    ("splits.groups", in_split("parent_split == 'test'", group=None)),
    ("splits.groups", withhold_a_near_copy),
    ("splits.groups", withhold_one_frame),
    ("splits.overlap", in_split("parent_split == 'test'", nearest_iou=0.9)),
    ("splits.overlap", in_split("parent_split == 'test'", nearest_iou=None)),
    ("splits.overlap", in_split("split == 'test' and role == 'original' and ~far", far=True)),
    ("splits.distance", withhold_a_near_copy),
]


@pytest.fixture
def gate(prepared, settings_of, tmp_path):
    workspace = prepared.copy(tmp_path / "copy").workspace
    raw, data = Shards(workspace.data("raw")), Dataset(workspace)
    species = list(species_names(workspace.species_table).values())
    return raw, data, lambda: Gate(data, settings_of.split, species, raw).check()


def test_sound_data_passes(gate):
    outcomes = gate[2]()
    assert all(outcome.passed and outcome.rows for outcome in outcomes)


@pytest.mark.parametrize(("rule", "plant"), FAULTS, ids=[rule for rule, _ in FAULTS])
def test_a_planted_fault_names_its_rule_and_file(gate, rule, plant):
    raw, data, check = gate
    culprit = plant(raw, data)
    (outcome,) = (outcome for outcome in check() if outcome.rule == rule)
    assert any(name.startswith(culprit) for name in outcome.offenders)
    with pytest.raises(WhosthatError, match=rule) as failure:
        require_passed([outcome])
    assert outcome.offenders[0] in str(failure.value)


def test_every_rule_has_a_planted_fault(dataset, settings_of):
    assert {
        rule.name for rule in Gate(dataset, settings_of.split, ["A"], dataset.originals).rules()
    } == {r for r, _ in FAULTS}


def test_training_refuses_data_that_the_gate_has_not_seen(dataset):
    with pytest.raises(WhosthatError, match="has not passed validation"):
        dataset.require_validated()
    assert np.all(dataset.targets >= 0)
