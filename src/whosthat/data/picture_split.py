"""The split of colour pictures: whole groups of copies in each split, and the leaked test.

A picture keeps the split that it had before. A draw from hashes alone could not do that: a new copy
of an old picture would rename its group.
"""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from whosthat.config.data import COPIED, PictureSplit
from whosthat.data.dataset import SPLITS, UNUSED, split_table, stable_hash
from whosthat.errors import WhosthatError
from whosthat.storage import INDEX, read_document, verify, write_document, write_index

TABLE = "groups.parquet"
GROUPS_FOR_BOTH = 4  # with fewer, a class gives one group, to validation or to the test
KEY_LENGTH, LEAKS_LISTED = 16, 100
DRAW = {"seed", "validation_share", "test_share"}


def write_groups(
    folder: Path, manifest: pd.DataFrame, groups: list[list[int]], pictures_digest: str
) -> None:
    """Each group is named after the smallest pixel hash in it. A lone picture is one too."""
    numbers = pd.Series({row: row for row in manifest.index} | {r: g[0] for g in groups for r in g})
    table = manifest[["id"]].assign(group=manifest["pixel_hash"].groupby(numbers).transform("min"))
    folder.mkdir()
    table.to_parquet(folder / TABLE, index=False)
    write_index(folder, "duplicates", shards=pictures_digest)


def read_groups(folder: Path, pictures_digest: str) -> pd.Series:
    index = read_document(folder / INDEX, "duplicates")
    verify(folder / TABLE, index["files"][TABLE])
    if index["shards"] != pictures_digest:
        raise WhosthatError("the groups were made from other pictures. Run `dvc repro`.")
    return pd.read_parquet(folder / TABLE)["group"]


def _settled_splits(pictures: pd.DataFrame, earlier: pd.Series, drawn: list[str]) -> dict[str, str]:
    """From the user's folders, and else from earlier runs. Training may still give up groups."""
    given = pictures["given"].mask((pictures["given"] == "train") & bool(drawn))
    splits = given.fillna(earlier.where(earlier.isin(["train", *drawn])))
    # A group that is in several splits goes to the first of them.
    ranks = splits.map(SPLITS.index, na_action="ignore")
    # The user's training folder never feeds a split that has a folder of its own.
    in_training = (pictures["given"] == "train").groupby(pictures["group"]).transform("any")
    ranks = ranks.mask(in_training & splits.notna() & ~splits.isin(drawn), 0)
    return {g: SPLITS[int(r)] for g, r in ranks.groupby(pictures["group"]).min().dropna().items()}


def _reserve_training(
    pictures: pd.DataFrame, splits: dict[str, str], drawn: list[str], seed: int
) -> None:
    """One group for each class that has none in training: the largest, as copies test nothing."""
    for _, own in pictures.groupby("label"):
        sizes = own["group"].value_counts().to_dict()
        movable = [group for group in sizes if splits.get(group) in (None, *drawn)]
        if movable and "train" not in map(splits.get, sizes):
            splits[min(movable, key=lambda g: (g in splits, -sizes[g], stable_hash(seed, g)))] = (
                "train"
            )


def assign_splits(pictures: pd.DataFrame, earlier: pd.Series, settings: PictureSplit) -> pd.Series:
    """Each picture's split, from its `label`, `group` and `given` split, and its earlier one."""
    shares = {"test": settings.test_share, "validation": settings.validation_share}
    drawn = [split for split in shares if split not in set(pictures["given"])]
    splits = _settled_splits(pictures, earlier, drawn)
    _reserve_training(pictures, splits, drawn, settings.seed)
    totals = Counter[str]()
    for _, own in pictures.groupby("label"):
        sizes = own["group"].value_counts().to_dict()
        free = [group for group in sizes if group not in splits]
        free.sort(key=lambda group: stable_hash(settings.seed, group))
        held = Counter[str]()
        for group in sizes.keys() & splits.keys():
            held[splits[group]] += sizes[group]
        open_splits = drawn
        if len(sizes) < GROUPS_FOR_BOTH:
            neediest = sorted(drawn, key=lambda split: totals[split] / shares[split])[:1]
            open_splits = [] if any(held[split] for split in drawn) else neediest
        for group in free:
            lack = {split: shares[split] * len(own) - held[split] for split in open_splits}
            wanting = [s for s in open_splits if not held[s] or lack[s] >= sizes[group] / 2]
            splits[group] = min(wanting, key=lambda s: held[s] / shares[s], default="train")
            held[splits[group]] += sizes[group]
        totals.update(held)
    return pictures["group"].map(splits)


def earlier_splits(path: Path, settings: PictureSplit) -> dict[str, str]:
    """By the start of each file's hash. A new seed or share asks for a new draw."""
    if not path.exists():
        return {}
    document = read_document(path, "sides")
    same_draw = document["draw"] == settings.model_dump(include=DRAW)
    return {key: split for split in SPLITS for key in document[split]} if same_draw else {}


def write_splits(path: Path, splits: dict[str, str], settings: PictureSplit) -> None:
    lists = {split: sorted(key for key in splits if splits[key] == split) for split in SPLITS}
    write_document(path, "sides", {"draw": settings.model_dump(include=DRAW), **lists})


def with_subjects(groups: pd.Series, subjects: pd.Series) -> pd.Series:
    """Groups of copies, joined wherever they share one of the user's own groups."""
    joined = DisjointSet(groups)
    for own in groups.groupby(subjects).unique():
        for group in own[1:]:
            joined.merge(own[0], group)
    return groups.groupby(groups.map(joined.__getitem__)).transform("min")


def _refuse_leaks(pictures: pd.DataFrame) -> None:
    crossing = pictures[pictures.groupby("group")["given"].transform("nunique") > 1]
    lines = ["  " + "  =  ".join(files) for _, files in crossing.groupby("group")["id"]]
    if lines:
        more = [f"  and {len(lines) - LEAKS_LISTED:,} more"] if len(lines) > LEAKS_LISTED else []
        raise WhosthatError(
            "\n".join(
                [
                    "these copies, or pictures of one group, are in several splits:",
                    *lines[:LEAKS_LISTED],
                    *more,
                ]
            )
            + "\n`whosthat audit FOLDER` shows them split by split. To keep all copies of each in "
            "one split, without moving files, set `colour.split.leaks: repair` in params.yaml."
        )


def _copies(images: pd.DataFrame, settings: PictureSplit) -> pd.DataFrame:
    training = images[(images["split"] == "train") & (images["role"] == "original")]
    draws = training["id"].map(lambda name: stable_hash(settings.seed, name))
    chosen = training.loc[draws.sort_values().index].groupby("label").head(settings.copied)
    return chosen.sort_index().assign(id=chosen["id"] + "~copied", role=COPIED, split="test")


def split_pictures(
    manifest: pd.DataFrame, groups: pd.Series, splits: dict[str, str], settings: PictureSplit
) -> pd.DataFrame:
    """A row for each picture, and then one for each copy. Enters what it decides in `splits`."""
    if "subject" in manifest:
        groups = with_subjects(groups, manifest["subject"])
    pictures = manifest.assign(group=groups)
    if settings.leaks == "stop":
        _refuse_leaks(pictures)
    own = pictures[~pictures["extra"]]
    keys = own["file_sha256"].str[:KEY_LENGTH]
    assigned = assign_splits(own, keys.map(splits.get), settings)
    splits.update(zip(keys, assigned, strict=True))

    # An extra picture only trains, and not even that if it shows a withheld one.
    withheld = pictures["group"].isin(own.loc[assigned != "train", "group"])
    split = assigned.reindex(pictures.index).fillna(withheld.map({False: "train", True: UNUSED}))
    images = pictures[["id", "label", "group"]].assign(
        parent=pictures["id"],
        role=pictures["extra"].map({False: "original", True: "extra"}),
        tier="clean",
        split=split,
        parent_split=split,
        item=pictures.index,
    )
    return split_table(pd.concat([images, _copies(images, settings)], ignore_index=True))


def moved_since(earlier: dict[str, str], images: pd.DataFrame, manifest: pd.DataFrame) -> list[str]:
    """The pictures that an earlier run had in another split."""
    before, now = (
        manifest["file_sha256"].str[:KEY_LENGTH].map(earlier.get),
        images.loc[manifest.index],
    )
    moved = now.assign(before=before)[
        before.notna() & (before != now["split"]) & ~manifest["extra"]
    ]
    return [f"{row.id}: {row.before} to {row.split}" for row in moved.itertuples()]


def summarise_pictures(
    images: pd.DataFrame, manifest: pd.DataFrame, copies: pd.Series
) -> dict[str, Any]:
    """`copies` has the groups as they were before the user's own joined them."""
    own, extra = (images[images["role"] == role] for role in ("original", "extra"))
    groups = own.groupby(copies)["label"].agg(["size", "nunique"])
    conflicts = own[own.groupby(copies)["label"].transform("nunique") > 1]
    counts = pd.crosstab(own["label"], own["split"]).reindex(columns=SPLITS, fill_value=0)
    given = manifest["given"].reindex(own.index)
    drawn = [split for split in SPLITS if split not in set(given)]
    is_small = own.groupby("label")["group"].nunique() < GROUPS_FOR_BOTH
    is_small &= (counts[drawn] == 0).any(axis=1)
    absent = (counts[~is_small] == 0).stack().loc[lambda is_absent: is_absent].index
    return {
        "pictures": len(own),
        "classes": len(counts),
        "groups": len(groups),
        "pictures_with_a_copy": int(groups.loc[groups["size"] > 1, "size"].sum()),
        "largest_group": int(groups["size"].max()),
        "groups_with_two_labels": int((groups["nunique"] > 1).sum()),
        **{
            split: {"images": int(counts[split].sum()), "classes": int((counts[split] > 0).sum())}
            for split in SPLITS
        },
        "label_conflicts": conflicts.groupby(copies)["id"].agg(list).tolist(),
        "copied_leaked": int((images["role"] == COPIED).sum()),
        "extra": {"train": int((extra["split"] == "train").sum()), "all": len(extra)},
        "moved_to_repair_leaks": own.loc[
            given.isin(SPLITS[1:]) & (given != own["split"]), "id"
        ].tolist(),
        "too_small_to_split": counts.index[is_small].tolist(),
        "absent": {
            label: [split for _, split in of] for label, of in groupby(absent, itemgetter(0))
        },
    }
