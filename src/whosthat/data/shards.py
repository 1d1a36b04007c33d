"""Many small items in a few large files, with a manifest that has one row for each item.

DVC moves a few large files far faster than thousands of small ones, and they can be mapped.
"""

import hashlib
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.errors import WhosthatError
from whosthat.storage import INDEX, DamagedFile, read_document, verify, write_index

MANIFEST = "manifest.parquet"
SHARD_BYTES = 64 * 2**20
LOCATION = ["shard", "offset", "length", "sha256"]
ROWS_PER_PIECE = 10_000
LEAST_USED = 0.75  # share of its bytes, below which a shard is packed anew

Item = tuple[Mapping[str, Any], bytes]
ItemOrHash = tuple[Mapping[str, Any], bytes | str]
Location = tuple[int, int, int]  # shard, offset and length


class _Writer:
    """Lays items end to end, in shards that are numbered from `number`."""

    def __init__(self, folder: Path, number: int) -> None:
        self._folder, self._number, self._buffer = folder, number, bytearray()

    def add(self, content: bytes) -> Location:
        if self._buffer and len(self._buffer) + len(content) > SHARD_BYTES:
            self.flush()
        self._buffer += content
        return self._number, len(self._buffer) - len(content), len(content)

    def flush(self) -> None:
        if self._buffer:
            (self._folder / _shard_name(self._number)).write_bytes(self._buffer)
            self._buffer, self._number = bytearray(), self._number + 1


def _seal(folder: Path, manifest: pd.DataFrame, **facts: Any) -> pd.DataFrame:
    if manifest.empty:
        raise WhosthatError("there is no usable image to store.")
    manifest.to_parquet(folder / MANIFEST, index=False)
    write_index(folder, "shards", **facts)
    return manifest


def write_shards(folder: Path, items: Iterable[Item]) -> pd.DataFrame:
    """Store (manifest row, content) pairs in order, and return the manifest."""
    folder.mkdir()
    writer, pieces, rows = _Writer(folder, 0), [], list[dict[str, Any]]()
    for row, content in items:
        if len(rows) == ROWS_PER_PIECE:  # a table takes a tenth of the memory of its dictionaries
            pieces.append(pd.DataFrame(rows))
            rows = []
        location = *writer.add(content), hashlib.sha256(content).hexdigest()
        rows.append({**row, **dict(zip(LOCATION, location, strict=True))})
    writer.flush()
    return _seal(folder, pd.concat([*pieces, pd.DataFrame(rows)], ignore_index=True))


def update_shards(
    folder: Path, earlier: "Shards | None", items: Iterable[ItemOrHash], **facts: Any
) -> pd.DataFrame:
    """As `write_shards`, but what `earlier` holds stays in its shard, so DVC stores that once.

    In place of such an item's content, its SHA-256 will do.
    """
    folder.mkdir()
    old = earlier.manifest[LOCATION].to_numpy().tolist() if earlier else []
    known: dict[str, Location] = {sha256: (n, offset, length) for n, offset, length, sha256 in old}
    first_new = 1 + max((number for number, *_ in old), default=-1)
    writer, rows = _Writer(folder, first_new), []
    for row, content in items:
        sha256 = content if isinstance(content, str) else hashlib.sha256(content).hexdigest()
        if isinstance(content, bytes) and sha256 not in known:
            known[sha256] = writer.add(content)
        rows.append((row, sha256))

    still_used = defaultdict(list)
    for sha256 in dict.fromkeys(sha256 for _, sha256 in rows if known[sha256][0] < first_new):
        still_used[known[sha256][0]].append(sha256)
    for number, hashes in sorted(still_used.items()):
        assert earlier
        shard = earlier.shard_path(number)
        if sum(known[sha256][2] for sha256 in hashes) >= LEAST_USED * shard.stat().st_size:
            shutil.copyfile(shard, folder / shard.name)
            continue
        whole = shard.read_bytes()
        for sha256 in hashes:
            _, offset, length = known[sha256]
            known[sha256] = writer.add(whole[offset : offset + length])
    writer.flush()
    located = ({**row, **dict(zip(LOCATION, (*known[key], key), strict=True))} for row, key in rows)
    return _seal(folder, pd.DataFrame(located), **facts)


def _shard_name(number: int) -> str:
    return f"shard-{number:05d}.bin"


class Shards:
    """A folder of shards. Checksums are verified on opening, unless the caller checks each item."""

    def __init__(self, folder: Path, verify_shards: bool = True) -> None:
        index = read_document(folder / INDEX, "shards")
        for name, sha256 in index["files"].items():
            if verify_shards or name == MANIFEST:
                verify(folder / name, sha256)
        self.folder, self.facts = folder, index
        self.digest: str = index["digest"]
        self.manifest = pd.read_parquet(folder / MANIFEST)
        self._locations = self.manifest[["shard", "offset", "length"]].to_numpy()
        self._maps: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.manifest)

    def __iter__(self) -> Iterator[bytes]:
        """Stream every item's content, in manifest order."""
        for number, rows in groupby(self._locations.tolist(), key=lambda row: row[0]):
            with self.shard_path(number).open("rb") as stream:
                for _, offset, length in rows:
                    stream.seek(offset)
                    yield stream.read(length)

    def shard_path(self, number: int) -> Path:
        path = self.folder / _shard_name(number)
        if not path.is_file():
            raise DamagedFile(path, "it is missing")
        return path

    @property
    def image_size(self) -> int:
        return math.isqrt(self._locations[0, 2])

    def item(self, row: int) -> np.ndarray:
        number, offset, length = self._locations[row].tolist()
        if number not in self._maps:
            self._maps[number] = np.asarray(np.memmap(self.shard_path(number), mode="r"))
        return self._maps[number][offset : offset + length]

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """Items that are square grey images, as (n, size, size)."""
        images = np.empty((len(rows), self.image_size * self.image_size), np.uint8)
        for place, row in enumerate(rows):
            images[place] = self.item(row)
        return images.reshape(-1, self.image_size, self.image_size)


def sound_shards(folder: Path) -> Shards | None:
    """What an earlier run of a stage left, unless it is missing or damaged."""
    try:
        return Shards(folder)
    except (DamagedFile, FileNotFoundError):
        return None
