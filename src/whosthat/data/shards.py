"""Many small items in a few large files, with a manifest that has one row for each item.

DVC moves a few large files far faster than thousands of small ones, and they can be mapped.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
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

Item = tuple[Mapping[str, Any], bytes]


def write_shards(folder: Path, items: Iterable[Item]) -> pd.DataFrame:
    """Store (manifest row, content) pairs in order, and return the manifest."""
    folder.mkdir()
    rows: list[dict[str, Any]] = []
    pieces, buffer, number = [], bytearray(), 0
    for row, content in items:
        if buffer and len(buffer) + len(content) > SHARD_BYTES:
            (folder / _shard_name(number)).write_bytes(buffer)
            buffer, number = bytearray(), number + 1
        if len(rows) == ROWS_PER_PIECE:  # a table takes a tenth of the memory of its dictionaries
            pieces.append(pd.DataFrame(rows))
            rows = []
        location = (number, len(buffer), len(content), hashlib.sha256(content).hexdigest())
        rows.append({**row, **dict(zip(LOCATION, location, strict=True))})
        buffer += content
    if not rows:
        raise WhosthatError("there is no usable image to store.")
    (folder / _shard_name(number)).write_bytes(buffer)
    manifest = pd.concat([*pieces, pd.DataFrame(rows)], ignore_index=True)
    manifest.to_parquet(folder / MANIFEST, index=False)
    write_index(folder, "shards")
    return manifest


def _shard_name(number: int) -> str:
    return f"shard-{number:05d}.bin"


class Shards:
    """A folder of shards. Checksums are verified on opening, unless the caller checks each item."""

    def __init__(self, folder: Path, verify_shards: bool = True) -> None:
        index = read_document(folder / INDEX, "shards")
        for name, sha256 in index["files"].items():
            if verify_shards or name == MANIFEST:
                verify(folder / name, sha256)
        self.folder = folder
        self.digest: str = index["digest"]
        self.manifest = pd.read_parquet(folder / MANIFEST)
        self._locations = self.manifest[["shard", "offset", "length"]].to_numpy()
        self._maps: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.manifest)

    def __iter__(self) -> Iterator[bytes]:
        """Stream every item's content, in manifest order."""
        for number, rows in self.manifest.groupby("shard"):
            with self.shard_path(number).open("rb") as stream:
                for offset, length in zip(rows["offset"], rows["length"], strict=True):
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
