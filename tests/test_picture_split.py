import hashlib
import shutil

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from whosthat.config.data import PictureSplit
from whosthat.data.picture_split import (
    earlier_splits,
    split_pictures,
    summarise_pictures,
    write_splits,
)
from whosthat.data.split import split_colour
from whosthat.errors import WhosthatError
from whosthat.workspace import Workspace

SETTINGS = PictureSplit(seed=0, validation_share=0.2, test_share=0.2)
REPAIRING = SETTINGS.model_copy(update={"leaks": "repair"})
PICTURES = st.lists(st.tuples(st.sampled_from("AB"), st.integers(0, 25)), min_size=1, max_size=40)


def manifest(rows):
    """Rows of (label, group), and perhaps the side of the user's folder, or `extra`."""
    table = pd.DataFrame([(*row, None)[:3] for row in rows], columns=["label", "group", "given"])
    extra = table["given"] == "extra"
    return table.assign(
        id=[f"file-{number}" for number in table.index],
        file_sha256=[hashlib.sha256(bytes([number])).hexdigest() for number in table.index],
        group=table["group"].astype(str),
        given=table["given"].mask(extra),
        extra=extra,
    )


def split(rows, memory=None, settings=SETTINGS):
    table = manifest(rows)
    return split_pictures(table, table["group"], {} if memory is None else memory, settings)


def summary_of(images, rows):
    return summarise_pictures(images, manifest(rows), manifest(rows)["group"])


def singles(label, numbers, side=None):
    return [(label, f"{label}{number}", side) for number in numbers]


@given(PICTURES)
def test_a_group_is_on_one_side_and_every_class_trains(rows):
    images = split(rows)
    assert images.groupby("group")["split"].nunique().max() == 1
    assert set(images.query("split == 'train'")["label"]) == set(images["label"])


def test_a_class_whose_training_pictures_are_deleted_trains_on_one_that_is_left():
    rows = [("A", 0), ("A", 1)]
    memory = dict.fromkeys(manifest(rows)["file_sha256"].str[:16], "test")
    assert sorted(split(rows, memory)["split"]) == ["test", "train"]


@given(PICTURES, PICTURES)
def test_new_pictures_move_no_old_one_even_if_they_rename_its_group(old, new):
    memory = {}
    before = split(old, memory)
    after = split([(label, f"renamed {group}") for label, group in old + new], memory)
    # The one exception: a new class that has nothing but copies of withheld pictures.
    assume(set(after["label"]) == set(before["label"]))
    assert after["split"][: len(old)].tolist() == before["split"].tolist()


def test_a_picture_that_links_two_groups_moves_the_withheld_one_to_training():
    memory, rows = {}, singles("A", range(10))
    before = split(rows, memory)["split"]
    trained, tested = (before.tolist().index(side) for side in ("train", "test"))
    rows[tested] = rows[trained]
    after = split([*rows, rows[trained]], memory)["split"]
    assert after[:10].tolist() == before.mask(before.index == tested, "train").tolist()


def test_shares_hold_in_each_class_and_a_small_class_is_named():
    rows = (
        singles("A", range(50)) + singles("B", range(4)) + singles("C", range(2)) + [("D", 0)] * 9
    )
    images = split(rows)
    counts = pd.crosstab(images["label"], images["split"])[["train", "validation", "test"]]
    assert counts.loc[["A", "B", "D"]].to_numpy().tolist() == [[30, 10, 10], [2, 1, 1], [9, 0, 0]]
    assert summary_of(images, rows)["too_small_to_split"] == ["C", "D"]


@pytest.mark.parametrize("sides", [["validation", "test"], ["test"], ["validation"]])
def test_the_users_folders_are_kept_and_a_missing_one_is_drawn_from_training(sides):
    rows = singles("A", range(10), "train") + [("A", side, side) for side in sides]
    found = split(rows)["split"]
    assert found[10:].tolist() == sides
    assert set(found[:10]) == {"train", "validation", "test"} - set(sides)


def test_a_leak_between_the_users_folders_stops_or_is_repaired():
    rows = [*singles("A", range(9), "train"), ("A", "A0", "test"), ("A", "x", "test")]
    with pytest.raises(WhosthatError, match=r"(?s)file-0  =  file-9.*colour.split.leaks: repair"):
        split(rows)
    images = split(rows, settings=REPAIRING)
    assert images["split"][[0, 9, 10]].tolist() == ["train", "train", "test"]
    assert summary_of(images, rows)["moved_to_repair_leaks"] == ["file-9"]


def test_an_extra_picture_trains_unless_it_copies_a_withheld_one():
    rows = singles("A", range(10))
    sides = split(rows)["split"]
    images = split([*rows, *singles("A", range(11), "extra")])
    expected = [*sides, *sides.where(sides == "train", "unused"), "train"]
    assert images["split"].tolist() == expected


def test_the_copied_test_holds_training_pictures_and_is_marked():
    copying = SETTINGS.model_copy(update={"copied": 4})
    images = split(singles("A", range(20)) + singles("B", range(4)), settings=copying)
    copies = images[images["role"] == "copied"]
    assert copies["label"].tolist() == list("AAAABB")
    assert set(images["split"][copies["item"]]) == {"train"}


def test_sides_are_remembered_until_the_seed_changes(tmp_path):
    write_splits(tmp_path / "sides.json", {"ab": "test"}, SETTINGS)
    assert earlier_splits(tmp_path / "sides.json", REPAIRING) == {"ab": "test"}
    assert earlier_splits(tmp_path / "sides.json", SETTINGS.model_copy(update={"seed": 1})) == {}


def test_the_split_is_remembered_when_the_results_move(pictured, tmp_path):
    shutil.copytree(pictured[0].root, tmp_path / "project")
    alone = Workspace(tmp_path / "project").colour(False)
    splits = earlier_splits(alone.result("sides.json"), pictured[1].split)
    swapped = {
        key: {"test": "validation", "validation": "test"}.get(s, s) for key, s in splits.items()
    }
    write_splits(alone.result("sides.json"), swapped, pictured[1].split)
    split_colour(beside := alone.colour(True), pictured[1])
    assert earlier_splits(beside.result("sides.json"), pictured[1].split) == swapped != splits


def test_a_class_that_the_users_folders_do_not_test_is_not_called_small():
    rows = singles("A", range(8), "train") + singles("B", range(8), "train")
    rows += [("A", "x", "validation"), ("A", "y", "test"), ("B", "A0", "train")]
    summary = summary_of(split(rows), rows)
    assert (summary["too_small_to_split"], summary["absent"]) == ([], {"B": ["validation", "test"]})
    assert summary["label_conflicts"] == [["file-0", "file-18"]]


@given(PICTURES, st.lists(st.sampled_from([None, *"pqrstu"]), min_size=40, max_size=40))
def test_a_subject_and_all_copies_of_its_pictures_share_a_split(rows, subjects):
    table = manifest(rows).assign(subject=subjects[: len(rows)])
    splits = split_pictures(table, table["group"], {}, SETTINGS)["split"]
    for key in ("group", "subject"):
        assert (splits.groupby(table[key]).nunique() == 1).all()
