"""Outputs appear whole or not at all."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


def remove(path: Path) -> None:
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


@contextmanager
def publishing(*targets: Path) -> Iterator[list[Path]]:
    """Yield a draft path for each target, and rename them all once the block has succeeded.

    Draft names are fixed, so the next attempt clears what a killed one left.
    """
    drafts = [target.with_name(f".partial-{target.name}") for target in targets]
    try:
        for draft in drafts:
            draft.parent.mkdir(parents=True, exist_ok=True)
            remove(draft)
        yield drafts
        for draft in drafts:
            _flush(draft)
        for draft, target in zip(drafts, targets, strict=True):
            if draft.is_dir():
                remove(target)
            draft.replace(target)
    finally:
        for draft in drafts:
            remove(draft)


def keep_only(folder: Path, runs: Collection[str]) -> None:
    """Drop the outputs of runs that have left `params.yaml`; DVC's cache still has them.

    Stages depend on the whole folder, so a leftover would make every other clone look stale.
    """
    for path in folder.iterdir():
        if not path.name.startswith(".") and path.stem not in runs:
            print(f"Removing {folder.name}/{path.name}: it is not a run in params.yaml.")
            remove(path)
