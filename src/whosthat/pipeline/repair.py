"""Finds silent damage to a pipeline's data.

DVC trusts its cache, and any file whose size and time are unchanged. It would check a damaged
file out again and again, even after the stage had made a sound one.
"""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dvc.stage import Stage

from whosthat.system import core_count


def _md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _locked(cache: Path, path: Path, md5: str) -> Iterator[tuple[Path, Path, str]]:
    """An output, its copy in the cache and its hash; then those of a folder's files."""
    stored, expected = cache / md5[:2] / md5[2:], md5.removesuffix(".dir")
    yield path, stored, expected
    if md5 != expected and stored.exists() and _md5(stored) == expected:
        for entry in json.loads(stored.read_bytes()):
            yield from _locked(cache, path / entry["relpath"], entry["md5"])


def repair(stages: list[Stage]) -> list[Path]:
    """Make DVC notice each output that differs from `dvc.lock`, here or in the cache."""
    locked = list[tuple[Path, Path, str]]()
    for out in (out for stage in stages for out in stage.outs if out.use_cache and out.hash_info):
        locked += _locked(Path(out.repo.cache.local.path), Path(out.fs_path), out.hash_info.value)
    files = {file for *copies, _ in locked for file in copies if file.is_file()}
    with ThreadPoolExecutor(core_count()) as pool:
        found, damaged = dict(zip(files, pool.map(_md5, files), strict=True)), []
    for path, stored, md5 in locked:
        if found.get(stored, md5) != md5:
            stored.unlink(missing_ok=True)
            if found.get(path) == found[stored]:  # a copy of the damage, not someone's edit
                path.unlink()
            damaged.append(path)
        elif found.get(path, md5) != md5:
            path.touch()  # DVC will look at it again, and see that it differs
            damaged.append(path)
    return damaged
