"""Files to stored colour pictures: from the ingested sources, or from a user's originals."""

from __future__ import annotations

import fnmatch
import hashlib
import io
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, compress, islice
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from whosthat.cache import FeatureCache
from whosthat.config.data import RAW, PictureSettings
from whosthat.config.params import ColourParams
from whosthat.data.labels import read_labels, table_name
from whosthat.data.shards import ItemOrHash, Shards, sound_shards, update_shards
from whosthat.data.species import with_region
from whosthat.data.tables import text_of
from whosthat.errors import WhosthatError, listed, printable
from whosthat.fingerprint import fingerprint
from whosthat.imaging.decode import UnreadableImage, open_image, origin_of
from whosthat.imaging.preprocess import picture_of, pixel_hash
from whosthat.storage import atomic_write, write_csv
from whosthat.system import parallel_map, track
from whosthat.workspace import Workspace

Rejections = dict[str, str]  # the reason, by file
Decoded = dict[str, list[Any]]  # by a file's SHA-256: its entries, and the hash of what is stored
REJECTIONS_SHOWN = 10


def _is_its_own_file(picture: Image.Image, content: bytes) -> bool:
    """A JPEG file that needed no change is a seventh of its PNG, and much quicker to read."""
    if not content.startswith(b"\xff\xd8") or len(content) > picture.width * picture.height + 2048:
        return False
    plain = open_image(content)
    return plain.size == picture.size and plain.tobytes() == picture.tobytes()


def _stored(image_size: int, content: bytes) -> tuple[dict[str, Any], bytes] | str:
    """The picture's entries in the manifest and its file, or the reason why there is none."""
    try:
        picture = picture_of(content, image_size)
    except UnreadableImage as error:
        return str(error)
    facts: dict[str, Any] = {"pixel_hash": pixel_hash(picture)}
    _, own_range, note = origin_of(picture)
    facts |= (own_range._asdict() if own_range else {}) | ({"note": note} if note else {})
    if _is_its_own_file(picture, content):
        return facts, content
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1, icc_profile=None)
    return facts, png.getvalue()


def _pictures(
    files: Shards, table: pd.DataFrame, size: int, rejected: Rejections, decoded: Decoded
) -> Iterator[ItemOrHash]:
    """For the files in the table's index. Those that `decoded` lacks are decoded, and entered."""
    table = table.assign(bound=size, file_sha256=files.manifest["sha256"])
    is_new = ~table["file_sha256"].isin(list(decoded))
    wanted = files.manifest.index.isin(table.index[is_new])
    contents = compress(files, wanted) if wanted.any() else iter(())
    outcomes = track(parallel_map(partial(_stored, size), contents), wanted.sum(), "Decoding")
    for row, new in zip(table.to_dict("records"), is_new, strict=True):
        if not new:
            facts, stored = decoded[row["file_sha256"]]
            yield row | facts, stored
        elif isinstance(outcome := next(outcomes), str):
            rejected[row["id"]] = outcome
        else:
            decoded[row["file_sha256"]] = [outcome[0], hashlib.sha256(outcome[1]).hexdigest()]
            yield row | outcome[0], outcome[1]


def _rows_of_sources(raw: Shards, settings: PictureSettings) -> pd.DataFrame:
    """An extra source adds no class of its own."""
    files = raw.manifest
    table = files[["id", "species", "credit"]].assign(
        label=list(map(with_region, files["label"], files["form"])),
        given=None,
        extra=files["source"].isin(settings.extra_sources),
    )
    return table[table["label"].isin(table.loc[~table["extra"], "label"])]


def _excluded(names: list[str], listing: Path, folder: str) -> set[str]:
    """Each line is a file, a folder or a pattern with `*`, as seen from the folder of images."""
    lines = map(str.strip, text_of(listing.read_bytes()).splitlines()) if listing.exists() else ()
    exact, folded = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in names:
        for path in accumulate(unicodedata.normalize("NFC", name).split("/"), "{}/{}".format):
            exact[path].append(name)
            folded[path.casefold()].append(name)

    def named_by(path: str) -> list[str]:
        if found := exact.get(path) or folded.get(path.casefold()):
            return found
        if not {*path} & {*"*?["}:
            return []
        return [name for each in fnmatch.filter(folded, path.casefold()) for name in folded[each]]

    excluded = set[str]()
    for line in (line for line in lines if line and not line.startswith("#")):
        path = (
            line.removeprefix('"')
            .removesuffix('"')
            .replace("\\", "/")
            .removeprefix("./")
            .rstrip("/")
        )
        within = f"/{path}".partition(f"/{folder}/")[2]  # a file manager copies the whole path
        if not (found := named_by(line) or named_by(path) or named_by(within or path.lstrip("/"))):
            print(f"{listing.name}: no file is {printable(line)}")
        excluded.update(found)
    return excluded


def _rows_of_folder(
    originals: Shards, settings: PictureSettings, listing: Path, rejected: Rejections
) -> pd.DataFrame:
    rows = {name: row for row, name in enumerate(originals.manifest["id"])}
    table = table_name(settings.images, settings.labels)
    if table and table not in rows:
        raise WhosthatError(
            f"this version of the images has no {settings.labels}. Run `whosthat import-images`."
        )
    labels = read_labels(rows, lambda name: originals.item(rows[name]).tobytes(), settings, table)
    print(*(f"{printable(note)}\n" for note in labels.notes), sep="", end="")
    rejected |= originals.facts["skipped"] | labels.unlabelled
    excluded = _excluded([*labels.places], listing, Path(settings.images).name)
    rejected |= dict.fromkeys(sorted(excluded), f"{listing.name} has it")
    places = {name: place for name, place in labels.places.items() if name not in rejected}
    columns = {"id": list(places), "species": 0, "credit": "", "extra": False}
    found = pd.DataFrame(columns, index=[rows[name] for name in places]).assign(
        label=[place.label for place in places.values()],
        given=[place.split for place in places.values()],
    )
    subjects = [place.subject for place in places.values()]
    return found.assign(subject=subjects) if any(subjects) else found


def require_classes(manifest: pd.DataFrame) -> None:
    if manifest["label"].nunique() < 2:
        raise WhosthatError(
            f"all readable images are in the class `{manifest['label'].iloc[0]}`. "
            "Put each of two or more classes in a folder of its own."
        )


def _store(
    workspace: Workspace, settings: PictureSettings, draft: Path, rejected: Rejections
) -> pd.DataFrame:
    if settings.images == RAW:
        raw = Shards(workspace.root / RAW)
        table = _rows_of_sources(raw, settings)
        return update_shards(draft, None, _pictures(raw, table, settings.size, rejected, {}))
    originals, earlier = (
        Shards(workspace.data("originals")),
        sound_shards(workspace.data("pictures")),
    )
    table = _rows_of_folder(originals, settings, workspace.exclusions, rejected)
    cache = FeatureCache(workspace.features, fingerprint(__name__), settings.size)
    held = set(earlier.manifest["sha256"] if earlier else ())
    decoded = {
        k: hashes for k, hashes in cache.recall(workspace.pipeline).items() if hashes[1] in held
    }
    pictures = _pictures(originals, table, settings.size, rejected, decoded)
    manifest = update_shards(draft, earlier, pictures)
    cache.remember(workspace.pipeline, decoded)
    return manifest


def store_pictures(workspace: Workspace, params: ColourParams) -> None:
    """Decode each image once, and store it upright, opaque and no larger than any run needs."""
    listing, rejected = workspace.result("left_out.csv"), Rejections()
    with atomic_write(workspace.data("pictures"), listing) as (folder, draft):
        try:
            require_classes(manifest := _store(workspace, params.pictures, folder, rejected))
        finally:  # if too little was left, these say why
            for name, reason in islice(rejected.items(), REJECTIONS_SHOWN):
                print(f"Left out {printable(name)}: {printable(reason)}")
        write_csv(draft, pd.DataFrame(rejected.items(), columns=["file", "reason"]))
    if "note" in manifest:
        notes = (manifest["id"] + ": " + manifest["note"]).dropna().tolist()
        print(*listed("Read only in part", notes), sep="\n")
    print(
        f"Kept {len(manifest):,} pictures in {manifest['label'].nunique():,} classes; "
        f"{listing.relative_to(workspace.root)} lists {len(rejected)} other files."
    )
