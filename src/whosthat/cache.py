"""The feature cache: what a pretrained network made of an input, found again by its content."""

import hashlib
import io
import json
import os
import shutil
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from whosthat.storage import digest_of

Arrays = dict[str, np.ndarray]
MOST_BYTES = 4 * 2**30


def content_key(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.shape, part.dtype.str
        digest.update(repr(part).encode())
    return digest.hexdigest()


def _checksum(key: str, payload: bytes) -> bytes:
    return zlib.crc32(payload, zlib.crc32(key.encode())).to_bytes(4)


class FeatureCache:
    """One network's entries. An entry that is damaged or half-written counts as missing."""

    def __init__(self, root: Path, *network: object) -> None:
        """`network` is all that decides a result, beside the input: weights, code and device."""
        self.folder = root / digest_of(network)[:32]
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.touch()
        self._evict(root)

    def _evict(self, root: Path) -> None:
        """Drop the networks that were used least recently, until the cache fits."""
        with suppress(FileNotFoundError):  # another process is evicting
            total = 0
            for folder in sorted(root.glob("[0-9a-f]" * 32), key=os.path.getmtime, reverse=True):
                total += sum(entry.stat().st_size for entry in os.scandir(folder))
                if total > MOST_BYTES and folder != self.folder:
                    shutil.rmtree(folder, ignore_errors=True)

    def get(self, key: str) -> Arrays | None:
        try:
            content = (self.folder / key).read_bytes()
        except FileNotFoundError:
            return None
        if content[:4] != _checksum(key, payload := content[4:]):
            return None
        stream = io.BytesIO(payload)
        return {str(name): np.load(stream) for name in np.load(stream)}

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        stream = io.BytesIO()
        for array in (np.array(list(arrays)), *arrays.values()):
            np.save(stream, array, allow_pickle=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        payload = stream.getvalue()
        (self.folder / key).write_bytes(_checksum(key, payload) + payload)

    def recall(self, name: str) -> dict[str, Any]:
        """Many small results as one entry, where a file for each would cost more than it saves."""
        entry = self.get(content_key(name))
        return json.loads(entry["json"].tobytes()) if entry else {}

    def remember(self, name: str, results: Mapping[str, Any]) -> None:
        self.put(content_key(name), {"json": np.frombuffer(json.dumps(results).encode(), np.uint8)})
