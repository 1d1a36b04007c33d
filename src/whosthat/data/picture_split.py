"""The split of colour pictures: whole groups of copies on each side, and the leaked test."""

from pathlib import Path
from typing import Any

import pandas as pd

from whosthat.config.colour import PictureSplit
from whosthat.data.allotment import SIDES, allot
from whosthat.data.lots import lot
from whosthat.errors import WhosthatError
from whosthat.records.files import read_document, write_document
from whosthat.records.names import COPIED

KEY_LENGTH, LEAKS_LISTED = 16, 100
DRAW = {"seed", "validation_share", "test_share"}


def earlier_sides(path: Path, settings: PictureSplit) -> dict[str, str]:
    """By the start of each file's hash. A new seed or share asks for a new draw."""
    if not path.exists():
        return {}
    document = read_document(path, "sides")
    same_draw = document["draw"] == settings.model_dump(include=DRAW)
    return {key: side for side in SIDES for key in document[side]} if same_draw else {}


def write_sides(path: Path, sides: dict[str, str], settings: PictureSplit) -> None:
    lists = {side: sorted(key for key in sides if sides[key] == side) for side in SIDES}
    write_document(path, "sides", {"draw": settings.model_dump(include=DRAW), **lists})


def _refuse_leaks(pictures: pd.DataFrame) -> None:
    crossing = pictures[pictures.groupby("group")["given"].transform("nunique") > 1]
    lines = ["  " + "  =  ".join(files) for _, files in crossing.groupby("group")["id"]]
    if lines:
        more = [f"  and {len(lines) - LEAKS_LISTED:,} more"] if len(lines) > LEAKS_LISTED else []
        raise WhosthatError(
            "\n".join(["these pictures are in more than one split:", *lines[:LEAKS_LISTED], *more])
            + "\n`whosthat audit FOLDER` shows them side by side. To keep all copies of each on "
            "one side, with your folder unchanged, set `colour.split.leaks: repair` in params.yaml."
        )


def _copies(images: pd.DataFrame, settings: PictureSplit) -> pd.DataFrame:
    training = images[(images["split"] == "train") & (images["tier"] == "clean")]
    shuffled = training.sort_values("id", key=lambda ids: ids.map(lambda i: lot(settings.seed, i)))
    chosen = shuffled.groupby("label").head(settings.copied).sort_index()
    return chosen.assign(id=chosen["id"] + "~copied", tier=COPIED, split="test", leaked=True)


def split_pictures(
    manifest: pd.DataFrame, groups: pd.Series, sides: dict[str, str], settings: PictureSplit
) -> pd.DataFrame:
    """A row for each picture, and then one for each copy. Enters what it decides in `sides`."""
    pictures = manifest.assign(group=groups)
    if settings.leaks == "stop":
        _refuse_leaks(pictures)
    own = pictures[~pictures["extra"]]
    keys = own["file_sha256"].str[:KEY_LENGTH]
    allotted = allot(own, keys.map(sides.get), settings)
    sides.update(zip(keys, allotted, strict=True))

    # An extra picture only trains, and not even that if it shows a withheld one.
    withheld = pictures["group"].isin(own.loc[allotted != "train", "group"])
    images = pictures[["id", "label", "group"]].assign(
        picture=pictures.index,
        tier=pictures["extra"].map({False: "clean", True: "extra"}),
        split=allotted.reindex(pictures.index).fillna(withheld.map({False: "train", True: "none"})),
        leaked=False,
    )
    return pd.concat([images, _copies(images, settings)], ignore_index=True)


def summarise(images: pd.DataFrame, manifest: pd.DataFrame) -> dict[str, Any]:
    own, extra = (images[images["tier"] == tier] for tier in ("clean", "extra"))
    groups = own.groupby("group")["label"].agg(["size", "nunique"])
    counts = pd.crosstab(own["label"], own["split"]).reindex(columns=SIDES, fill_value=0)
    given = manifest["given"].reindex(own.index)
    return {
        "pictures": len(own),
        "classes": len(counts),
        "groups": len(groups),
        "pictures_with_a_copy": int(groups.loc[groups["size"] > 1, "size"].sum()),
        "largest_group": int(groups["size"].max()),
        "groups_with_two_labels": int((groups["nunique"] > 1).sum()),
        **{
            side: {"images": int(counts[side].sum()), "classes": int((counts[side] > 0).sum())}
            for side in SIDES
        },
        "copied_leaked": int(images["leaked"].sum()),
        "extra": {"train": int((extra["split"] == "train").sum()), "all": len(extra)},
        "moved_to_repair_leaks": own.loc[
            given.isin(SIDES[1:]) & (given != own["split"]), "id"
        ].tolist(),
        "too_small_to_split": counts.index[(counts == 0).any(axis=1)].tolist(),
    }
