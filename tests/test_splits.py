"""Seeded properties of grouping and splitting, against brute force on small random outlines."""

import itertools

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from whosthat.config.data import SplitSettings
from whosthat.data.dataset import named_sets
from whosthat.data.outline_split import split_outlines
from whosthat.imaging.silhouette import outline_hash


def settings(seed=0, grouping="near"):
    return SplitSettings(
        seed=seed, grouping=grouping, group_iou=0.9, far_iou=0.75, validation_share=0.4
    )


def base_shape(number):
    return np.random.default_rng(number).random((8, 8)) < 0.5


@st.composite
def collections(draw):
    """(label, file, mask): few base shapes, so that twins, mirrors and near copies are common."""
    outlines = []
    for _ in range(draw(st.integers(1, 22))):
        mask = base_shape(draw(st.integers(0, 9)))
        for pixel in draw(st.lists(st.integers(0, 63), max_size=4)):
            mask.flat[pixel] ^= True
        mask = mask[:, ::-1] if draw(st.booleans()) else mask
        outlines.append((draw(st.sampled_from("ABCD")), draw(st.integers(0, 7)), mask))
    return outlines


def split(outlines, chosen, order=None):
    pixels = np.stack([np.where(mask, 0, 255).astype(np.uint8) for _, _, mask in outlines])
    clean = pd.DataFrame(
        {
            "id": f"{n:02}",
            "parent": f"{label}{file}",
            "label": label,
            "outline_hash": outline_hash(p),
        }
        for n, ((label, file, _), p) in enumerate(zip(outlines, pixels, strict=True))
    )
    if order is not None:
        clean, pixels = clean.iloc[order].reset_index(drop=True), pixels[order]
    noise = pd.DataFrame(
        {"id": f"{row.id}~{n}", "parent": row.id, "label": row.label, "tier": "mild", "instance": n}
        for row in clean.itertuples()
        for n in range(3)
    )
    return split_outlines(clean, noise, pixels.__getitem__, chosen)


def overlap(first, second):
    return max((first & s).sum() / (first | s).sum() for s in (second, second[:, ::-1]))


seeds, groupings = st.integers(0, 99), st.sampled_from(["near", "hash"])


@given(collections(), groupings)
def test_groups_are_exactly_the_connected_outlines(outlines, grouping):
    def linked(a, b):
        if grouping == "hash":
            return np.array_equal(a[2], b[2])
        shared = overlap(a[2], b[2])
        return shared == 1 or (a[0] == b[0] and (a[1] == b[1] or shared >= 0.9))

    _, expected = connected_components(
        np.array([[linked(a, b) for b in outlines] for a in outlines])
    )
    found = split(outlines, settings(grouping=grouping))["group"][: len(outlines)]
    assert pd.factorize(found)[0].tolist() == pd.factorize(expected)[0].tolist()


@given(collections(), seeds, groupings)
def test_every_species_trains_and_gives_at_most_one_whole_group(outlines, seed, grouping):
    images = split(outlines, settings(seed, grouping))
    assert (images.groupby("group")["parent_split"].nunique() == 1).all()
    trained = images[(images["split"] == "train") & (images["tier"] == "clean")]
    assert set(trained["label"]) == set(images["label"])
    withheld = images[images["parent_split"] != "train"]
    assert (withheld["split"] == withheld["parent_split"]).all()
    assert (withheld.groupby("label")["group"].nunique() == 1).all()


@given(collections(), seeds)
def test_a_species_with_several_groups_of_its_own_gives_one(outlines, seed):
    images = split(outlines, settings(seed))
    own = images[images.groupby("group")["label"].transform("nunique") == 1]
    able = own.groupby("label")["group"].nunique().loc[lambda count: count > 1].index
    assert set(able) <= set(images.loc[images["parent_split"] != "train", "label"])


@given(collections(), seeds)
def test_nearest_iou_and_far_match_brute_force(outlines, seed):
    clean = split(outlines, settings(seed))[: len(outlines)]
    for row in clean[clean["parent_split"] != "train"].itertuples():
        references = clean[(clean["parent_split"] == "train") & (clean["label"] == row.label)].index
        nearest = max(overlap(outlines[row.Index][2], outlines[r][2]) for r in references)
        assert row.nearest_iou == nearest < 0.9
        assert row.far == (nearest < 0.75)


@given(collections(), seeds)
def test_no_image_both_validates_and_tests(outlines, seed):
    images = split(outlines, settings(seed))
    validation, test = (named_sets(images, name) for name in ("validation", "test"))
    for first, second in itertools.product(validation.values(), test.values()):
        assert not set(first) & set(second)
    assert len(test["familiar-mild"]) == (images["parent_split"][: len(outlines)] == "train").sum()


@given(collections(), seeds, st.randoms())
def test_the_order_of_the_files_does_not_matter(outlines, seed, random):
    order = random.sample(range(len(outlines)), len(outlines))
    plain, shuffled = (split(outlines, settings(seed), o) for o in (None, order))
    assert dict(zip(plain["id"], plain["split"], strict=True)) == dict(
        zip(shuffled["id"], shuffled["split"], strict=True)
    )


def test_the_seed_chooses_the_group_and_the_side():
    outlines = [("A", file, base_shape(file)) for file in range(3)]
    choices = {tuple(split(outlines, settings(seed))["parent_split"][:3]) for seed in range(40)}
    assert len(choices) == 6
