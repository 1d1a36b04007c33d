"""Stored files: atomic writes, format versions, checksums, and sealed folders."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from whosthat.errors import WhosthatError, printable

if TYPE_CHECKING:
    import pandas as pd
FORMAT_VERSIONS = {
    "shards": 1,
    "split": 2,
    "run": 2,
    "checkpoint": 4,
    "scores": 1,
    "onnx": 3,
    "duplicates": 1,
    "sides": 1,
    "bundle": 1,
    "folder": 1,
}
OLDEST_VERSIONS = {"checkpoint": 3, "onnx": 3}  # earlier ones were never released
INDEX = "index.json"
# Text that a spreadsheet would run, or turn into a number or a date: =1+1, 007, 1e5, 3/4.
MISREAD = r" *[=+\-@]|(?:0\d+|\d{12,}|\d+[eE]\d+|\d*[.,/:%-][\d.,/:%-]*)$"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now, and a power cut can outrun a rename."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                os.fsync(stream.fileno())


def _move(draft: Path, target: Path) -> None:
    """A folder goes file by file into one that exists, where a user's own files may lie.

    Of the old files, only those go that the folder's index lists.
    """
    if not (draft.is_dir() and target.is_dir()):
        draft.replace(target)
        return
    with suppress(OSError, DamagedFile):
        listed = read_json(target / INDEX)["files"]
        for file in target.iterdir():
            if file.name in listed and not (draft / file.name).exists():
                file.unlink()
    for file in draft.iterdir():
        file.replace(target / file.name)


@contextmanager
def atomic_write(*targets: Path) -> Iterator[list[Path]]:
    """Yield a draft path for each target, and rename them all once the block has succeeded.

    Draft names are fixed, so the next attempt clears what a killed one left.
    """
    drafts = [target.with_name(f".partial-{target.name}") for target in targets]
    try:
        for draft in drafts:
            draft.parent.mkdir(parents=True, exist_ok=True)
            _remove(draft)
        yield drafts
        for draft in drafts:
            _flush(draft)
        for draft, target in zip(drafts, targets, strict=True):
            _move(draft, target)
    finally:
        for draft in drafts:
            _remove(draft)


class DamagedFile(WhosthatError):
    def __init__(self, path: Path, fault: str = "its checksum is wrong") -> None:
        self.path = path
        super().__init__(
            f"{path} is damaged: {fault}. Run `whosthat repair`, then `dvc pull` or `dvc repro`."
        )


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def verify(path: Path, sha256: str) -> None:
    if not path.is_file():
        raise DamagedFile(path, "it is missing")
    if sha256_of(path) != sha256:
        raise DamagedFile(path)


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"whosthat-{kind}", "version": FORMAT_VERSIONS[kind]}


def check_stamp(path: Path, kind: str, header: Mapping[str, Any]) -> None:
    if header.get("format") != f"whosthat-{kind}":
        raise WhosthatError(f"{path} is not a whosthat {kind} file.")
    if header["version"] > FORMAT_VERSIONS[kind]:
        raise WhosthatError(
            f"{path} has {kind} format {header['version']}, from a newer whosthat. Upgrade."
        )
    if header["version"] < OLDEST_VERSIONS.get(kind, 1):
        raise WhosthatError(
            f"{path} has {kind} format {header['version']}, which no release wrote. "
            "`dvc repro` makes a new one."
        )


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFile(path, "it is not valid JSON") from error


def write_document(path: Path, kind: str, content: Mapping[str, Any]) -> str:
    """Write versioned JSON that carries its own checksum, and return that checksum."""
    document = {**stamp(kind), **content}
    document["digest"] = digest_of(document)
    write_json(path, document)
    return document["digest"]


def read_document(path: Path, kind: str) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict) or document.pop("digest", None) != digest_of(document):
        raise DamagedFile(path)
    check_stamp(path, kind, document)
    return document | {"digest": digest_of(document)}


def own_document(path: Path, kind: str) -> dict[str, Any]:
    """Empty, unless the file is one of ours and has not been edited."""
    try:
        return read_document(path, kind)
    except (WhosthatError, OSError):
        return {}


def write_index(folder: Path, kind: str, **content: Any) -> None:
    """Seal a folder with the checksum of each file in it."""
    files = {path.name: sha256_of(path) for path in sorted(folder.iterdir())}
    write_document(folder / INDEX, kind, {**content, "files": files})


def cell_of(value: Any) -> Any:
    """An apostrophe keeps a cell text where a spreadsheet would misread it.

    A line break would end the row in some, so control characters are spelt out.
    """
    if not isinstance(value, str):
        return value
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: printable(found[0]), value)
    return f"'{text}" if re.match(MISREAD, text) else text


def csv_text(table: "pd.DataFrame") -> str:
    texts = {name: table[name].map(cell_of) for name in table.select_dtypes(["object", "str"])}
    return table.assign(**texts).round(5).to_csv(index=False, lineterminator="\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    path.write_bytes(csv_text(table).encode())


def write_bundle(
    folder: Path, parts: "Mapping[str, np.ndarray | pd.DataFrame]", **facts: Any
) -> None:
    with atomic_write(folder) as (draft,):
        draft.mkdir()
        for name, part in parts.items():
            if isinstance(part, np.ndarray):
                np.save(draft / f"{name}.npy", part, allow_pickle=False)
            else:
                part.to_parquet(draft / f"{name}.parquet", index=False)
        write_index(draft, "bundle", **facts)


class Bundle:
    """A sealed folder of arrays and tables, with a few facts in its index."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.facts = folder, read_document(folder / INDEX, "bundle")

    def file(self, name: str) -> Path:
        verify(self.folder / name, self.facts["files"][name])
        return self.folder / name

    def array(self, name: str) -> np.ndarray:
        return np.load(self.file(f"{name}.npy"), mmap_mode="r")

    def table(self, name: str) -> "pd.DataFrame":
        import pandas as pd  # the base install reads the other formats without it

        return pd.read_parquet(self.file(f"{name}.parquet"))


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Those files alone, and then the folder if nothing else is in it."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
