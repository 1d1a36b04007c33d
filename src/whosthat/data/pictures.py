"""Files to stored colour pictures: from the ingested sources, or from a user's folder."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from whosthat.config.data import RAW, PictureSettings
from whosthat.config.params import ColourParams
from whosthat.data.folders import files_in, places_of, read_file
from whosthat.data.shards import Item, Shards, write_shards
from whosthat.data.species import with_region
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.preprocess import picture_of, pixel_hash
from whosthat.storage import atomic_write, write_csv
from whosthat.system import parallel_map, track
from whosthat.workspace import Workspace

Rejections = list[dict[str, str]]
REJECTIONS_SHOWN = 10


def _stored(image_size: int, file: Path | bytes) -> tuple[dict[str, Any], bytes] | str:
    """The picture as a PNG file, or the reason why there is none."""
    try:
        content = read_file(file) if isinstance(file, Path) else file
        picture = picture_of(content, image_size)
    except UnreadableImage as error:
        return str(error)
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1, icc_profile=None)
    hashes = {"file_sha256": hashlib.sha256(content).hexdigest(), "pixel_hash": pixel_hash(picture)}
    return {"bound": image_size, **hashes}, png.getvalue()


def _pictures(
    rows: list[dict[str, Any]], files: Iterator[Path | bytes], image_size: int, rejected: Rejections
) -> Iterator[Item]:
    outcomes = track(
        parallel_map(partial(_stored, image_size), files), len(rows), "Reading pictures"
    )
    for row, outcome in zip(rows, outcomes, strict=True):
        if isinstance(outcome, str):
            rejected.append({"file": row["id"], "reason": outcome})
        else:
            yield row | outcome[0], outcome[1]


def pictures_of_sources(
    raw: Shards, settings: PictureSettings, rejected: Rejections
) -> Iterator[Item]:
    """An extra source adds no class of its own."""
    files = raw.manifest
    table = files[["id", "species", "credit"]].assign(
        label=list(map(with_region, files["label"], files["form"])),
        given=None,
        extra=files["source"].isin(settings.extra_sources),
    )
    wanted = table["label"].isin(table.loc[~table["extra"], "label"])
    contents = (content for content, keep in zip(raw, wanted, strict=True) if keep)
    return _pictures(table[wanted].to_dict("records"), contents, settings.size, rejected)


def pictures_of_folder(folder: Path, image_size: int, rejected: Rejections) -> Iterator[Item]:
    files = files_in(folder)
    places = dict(zip(files, places_of(list(files)), strict=True))
    rows: list[dict[str, Any]] = []
    for name, place in places.items():
        if place.label is None:
            rejected.append({"file": name, "reason": "it is in no class folder"})
        else:
            row = {"id": name, "species": 0, "credit": "", "label": place.label}
            rows.append(row | {"given": place.split, "extra": False})
    return _pictures(rows, (files[row["id"]] for row in rows), image_size, rejected)


def require_classes(manifest: pd.DataFrame) -> None:
    if manifest["label"].nunique() < 2:
        raise WhosthatError(
            f"all readable images are in the class `{manifest['label'].iloc[0]}`. "
            "Put each of two or more classes in a folder of its own."
        )


def store_pictures(workspace: Workspace, params: ColourParams) -> None:
    """Decode each image once, and store it upright, opaque and no larger than any run needs."""
    settings, rejected = params.pictures, list[dict[str, str]]()
    images, listing = workspace.root / settings.images, workspace.result("left_out.csv")
    if settings.images == RAW:
        pictures = pictures_of_sources(Shards(images), settings, rejected)
    else:
        pictures = pictures_of_folder(images, settings.size, rejected)
    with atomic_write(workspace.data("pictures"), listing) as (folder, draft):
        try:
            require_classes(manifest := write_shards(folder, pictures))
        finally:  # if too little was left, these say why
            for entry in rejected[:REJECTIONS_SHOWN]:
                print(f"Left out {entry['file']}: {entry['reason']}")
        write_csv(draft, pd.DataFrame(rejected, columns=["file", "reason"]))
    print(
        f"Kept {len(manifest):,} pictures in {manifest['label'].nunique():,} classes; "
        f"{listing.relative_to(workspace.root)} lists {len(rejected)} other files."
    )
