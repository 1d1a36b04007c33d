"""Reading and writing stored files, with their format versions and checksums."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whosthat.errors import WhosthatError

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSIONS = {
    "shards": 1,
    "split": 1,
    "run": 1,
    "checkpoint": 3,
    "scores": 1,
    "onnx": 3,
    "duplicates": 1,
    "sides": 1,
    "bundle": 1,
}
INDEX = "index.json"
# Text that a spreadsheet would run, or turn into a number or a date: =1+1, 007, 1e5, 3/4.
MISREAD = r"[=+\-@\t\r]|(?:0\d+|\d{12,}|\d+[eE]\d+|\d*[.,/:%-][\d.,/:%-]*)$"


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
    if document.get("digest") != digest_of({k: v for k, v in document.items() if k != "digest"}):
        raise DamagedFile(path)
    check_stamp(path, kind, document)
    return document


def write_index(folder: Path, kind: str, **content: Any) -> None:
    """Seal a folder with the checksum of each file in it."""
    files = {path.name: sha256_of(path) for path in sorted(folder.iterdir())}
    write_document(folder / INDEX, kind, {**content, "files": files})


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """An apostrophe keeps a cell text where a spreadsheet would misread it."""
    safe = table.replace(f"^({MISREAD})", r"'\1", regex=True)
    safe.round(5).to_csv(path, index=False, lineterminator="\n")
