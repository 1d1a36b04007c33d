"""Each rule of the gate, proved with a planted fault."""

import numpy as np
import pytest
from support.project import flip_byte

from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.data.species import species_names
from whosthat.data.tasks import validated_dataset
from whosthat.errors import WhosthatError
from whosthat.validation.gate import require_passed
from whosthat.validation.silhouettes import check_silhouettes, silhouette_rules


def first(table, query):
    return table.query(query).index[0]


def change(table, row, **values):
    for column, value in values.items():
        table.loc[row, column] = value
    return table.loc[row, "id"]


def damage_a_shard(raw, data):
    flip_byte(data.noise.shard_path(0), 3 * 48 * 48)
    return data.noise.manifest.loc[3, "id"]


def copy_a_training_hash(raw, data):
    outlines, images = data.silhouettes.manifest, data.images
    known = outlines.loc[first(images, "side == 'train'"), "outline_hash"]
    return change(outlines, first(images, "side == 'test'"), outline_hash=known)


def join_a_training_group(raw, data):
    group = data.images.loc[first(data.images, "side == 'train'"), "group"]
    return change(data.images, first(data.images, "side == 'validation'"), group=group)


def reuse_noise(column):
    def plant(raw, data):
        noise = data.noise.manifest
        row = first(data.images, "side == 'train' and split == 'test'") - len(data.silhouettes)
        return change(noise, row + 2, **{column: noise.loc[row, column]})

    return plant


def withhold_a_whole_species(raw, data):
    rows = data.images.query("label == 'Ivysaur'").index
    return change(data.images, rows, side="test", split="test").iloc[0]


def in_split(query, **values):
    return lambda raw, data: change(data.images, first(data.images, query), **values)


def drop_the_last_row(raw, data):
    data.images = data.images[:-1]
    return data.noise.manifest["id"].iloc[-1]


FAULTS = [
    ("hashes.bytes", damage_a_shard),
    ("hashes.bytes", lambda raw, data: change(raw.manifest, 2, sha256=None)),
    ("hashes.outlines", lambda raw, data: change(data.silhouettes.manifest, 1, outline_hash="0")),
    ("labels.present", lambda raw, data: change(raw.manifest, 0, label=None)),
    ("labels.known", lambda raw, data: change(raw.manifest, 0, label="Agumon")),
    ("labels.inherited", lambda raw, data: change(data.noise.manifest, 5, label="Mew")),
    ("labels.inherited", lambda raw, data: change(data.silhouettes.manifest, 5, parent="gone")),
    ("splits.complete", in_split("tier == 'hard'", label="Mew")),
    ("splits.complete", drop_the_last_row),
    ("splits.assigned", in_split("tier == 'hard'", split=None)),
    ("splits.hashes", copy_a_training_hash),
    ("splits.hashes", in_split("side == 'test' and tier == 'hard'", split="train")),
    ("splits.hashes", in_split("side == 'test' and tier == 'hard'", split="train", side="train")),
    ("splits.groups", join_a_training_group),
    ("splits.groups", in_split("side == 'train' and tier == 'clean'", split="test")),
    ("splits.noise", reuse_noise("seed")),
    ("splits.noise", reuse_noise("sha256")),
    ("splits.classes", withhold_a_whole_species),
    ("splits.distance", in_split("side == 'test'", nearest_iou=0.9)),
]


@pytest.fixture
def gate(prepared, settings_of, tmp_path):
    workspace = prepared.copy(tmp_path / "copy").workspace
    raw, data = Shards(workspace.data("raw")), SilhouetteSet(workspace)
    species = list(species_names(workspace.species_table).values())
    return raw, data, lambda: check_silhouettes(raw, data, species, settings_of.split)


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


def test_every_rule_has_a_planted_fault(settings_of):
    assert {rule.name for rule in silhouette_rules(["A"], settings_of.split)} == {
        r for r, _ in FAULTS
    }


def test_training_refuses_data_that_the_gate_has_not_seen(prepared, dataset):
    with pytest.raises(WhosthatError, match="has not passed validation"):
        validated_dataset(prepared.workspace, {})
    assert np.all(dataset.targets >= 0)
