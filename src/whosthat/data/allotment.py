"""Gives each group of pictures a side, and keeps the sides that it gave before.

A draw from hashes alone could not do that: a new copy of an old picture would rename its group.
"""

from collections import Counter

import pandas as pd

from whosthat.config.colour import PictureSplit
from whosthat.data.lots import lot

SIDES = ("train", "validation", "test")  # a group that is on several goes to the first of them
GROUPS_FOR_BOTH = 4  # with fewer, a class gives one group, to validation or to the test


def _settled_sides(pictures: pd.DataFrame, earlier: pd.Series, drawn: list[str]) -> dict[str, str]:
    """From the user's folders, and else from earlier runs. Training may still give up groups."""
    given = pictures["given"].mask((pictures["given"] == "train") & bool(drawn))
    sides = given.fillna(earlier.where(earlier.isin(["train", *drawn])))
    ranks = sides.map(SIDES.index, na_action="ignore")
    # The user's training folder never feeds a side that has a folder of its own.
    in_training = (pictures["given"] == "train").groupby(pictures["group"]).transform("any")
    ranks = ranks.mask(in_training & sides.notna() & ~sides.isin(drawn), 0)
    return {g: SIDES[int(r)] for g, r in ranks.groupby(pictures["group"]).min().dropna().items()}


def _reserve_training(
    pictures: pd.DataFrame, sides: dict[str, str], drawn: list[str], seed: int
) -> None:
    """One group for each class that has none in training: the largest, as copies test nothing."""
    for _, own in pictures.groupby("label"):
        sizes = own["group"].value_counts().to_dict()
        movable = [group for group in sizes if sides.get(group) in (None, *drawn)]
        if movable and "train" not in map(sides.get, sizes):
            sides[min(movable, key=lambda g: (g in sides, -sizes[g], lot(seed, g)))] = "train"


def allot(pictures: pd.DataFrame, earlier: pd.Series, settings: PictureSplit) -> pd.Series:
    """Each picture's side, from its `label`, `group` and `given` side, and its earlier one."""
    shares = {"test": settings.test_share, "validation": settings.validation_share}
    drawn = [side for side in shares if side not in set(pictures["given"])]
    sides = _settled_sides(pictures, earlier, drawn)
    _reserve_training(pictures, sides, drawn, settings.seed)
    totals = Counter[str]()
    for _, own in pictures.groupby("label"):
        sizes = own["group"].value_counts().to_dict()
        free = [group for group in sizes if group not in sides]
        free.sort(key=lambda group: lot(settings.seed, group))
        held = Counter[str]()
        for group in sizes.keys() & sides.keys():
            held[sides[group]] += sizes[group]
        open_sides = drawn
        if len(sizes) < GROUPS_FOR_BOTH:
            neediest = sorted(drawn, key=lambda side: totals[side] / shares[side])[:1]
            open_sides = [] if any(held[side] for side in drawn) else neediest
        for group in free:
            lack = {side: shares[side] * len(own) - held[side] for side in open_sides}
            wanting = [s for s in open_sides if not held[s] or lack[s] >= sizes[group] / 2]
            sides[group] = min(wanting, key=lambda s: held[s] / shares[s], default="train")
            held[sides[group]] += sizes[group]
        totals.update(held)
    return pictures["group"].map(sides)
