"""Finds silent damage to a pipeline's data.

DVC trusts its cache, and any file whose size and time are unchanged. It would check a damaged
file out again and again, even after the stage had made a sound one.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo

from whosthat.errors import WhosthatError
from whosthat.pipeline.repository import ensure_git
from whosthat.workspace import Workspace


def _md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _locked_outputs(workspace: Workspace) -> tuple[Path, dict[Path, str]]:
    """The cache's folder, and the hash of each output that it should hold."""
    ensure_git(workspace.checkout)
    try:
        with Repo(str(workspace.root)) as repo:
            stages = repo.stage.collect(str(workspace.definition))
            outputs = [o for stage in stages for o in stage.outs if o.use_cache and o.hash_info]
            return Path(repo.cache.local.path), {
                Path(o.fs_path): o.hash_info.value for o in outputs
            }
    except DvcException as error:
        raise WhosthatError(f"DVC cannot read this pipeline: {error}") from error


def _repair(cache: Path, path: Path, md5: str) -> Iterator[Path]:
    stored = cache / md5[:2] / md5[2:]
    if stored.exists() and (found := _md5(stored)) != md5.removesuffix(".dir"):
        stored.unlink()
        if path.is_file() and _md5(path) == found:  # a copy of the damage, not someone's edit
            path.unlink()
        yield path
    elif md5.endswith(".dir"):
        for entry in json.loads(stored.read_bytes()) if stored.exists() else []:
            yield from _repair(cache, path / entry["relpath"], entry["md5"])
    elif path.is_file() and _md5(path) != md5:
        path.touch()  # DVC will look at it again, and see that it differs
        yield path


def repair(workspace: Workspace) -> list[Path]:
    """Make DVC notice each output that differs from `dvc.lock`, here or in the cache."""
    cache, outputs = _locked_outputs(workspace)
    return [file for path, md5 in outputs.items() for file in _repair(cache, path, md5)]
