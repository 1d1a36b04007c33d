"""Every finished run that this repository has seen, kept outside the stage outputs.

The next experiment overwrites a stage's outputs, and a temporary experiment deletes them. From the
ledger, MLflow can be filled later: after a server was down, or after its database was deleted.
"""

import os
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from whosthat.errors import WhosthatError
from whosthat.records import CHECKPOINT, RECORD, RunRecord, read_record, verified_checkpoint
from whosthat.storage import (
    INDEX,
    Bundle,
    DamagedFile,
    atomic_write,
    own_document,
    read_document,
    read_json,
    sha256_of,
    verify,
    write_json,
)
from whosthat.workspace import Workspace

ORIGIN, SCORES, ONNX = "origin.json", "scores.json", "model.onnx"
HELD, PRUNED = "held", "pruned"  # empty files that mark an entry
MOST_BYTES = 2**30  # of weights, for each pipeline


@dataclass(frozen=True)
class Entry:
    folder: Path

    @cached_property
    def record(self) -> RunRecord:
        return read_record(self.folder)

    @property
    def origin(self) -> dict[str, Any]:
        return read_json(self.folder / ORIGIN)

    @property
    def scores(self) -> dict[str, Any] | None:
        path = self.folder / SCORES
        return read_document(path, "scores") if path.exists() else None

    @property
    def drawings(self) -> Path:
        """The folder for its plots and its page of mistakes."""
        return self.folder / "drawings"

    @property
    def onnx(self) -> Path | None:
        return self.folder / ONNX if (self.folder / ONNX).exists() else None

    @property
    def checkpoint(self) -> Path | None:
        return None if (self.folder / PRUNED).exists() else verified_checkpoint(self.folder)

    @property
    def is_held(self) -> bool:
        """An experiment exported it, and no `dvc repro` has since."""
        return (self.folder / HELD).exists()

    def hold(self, held: bool) -> None:
        if held:
            (self.folder / HELD).touch()
        else:
            (self.folder / HELD).unlink(missing_ok=True)


def _commit(workspace: Workspace, revision: str = "HEAD") -> str:
    if shutil.which("git") is None:
        return ""
    command = ["git", "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"]
    outcome = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    return outcome.stdout.strip()


def has_commit(workspace: Workspace, commit: str) -> bool:
    return commit.isalnum() and _commit(workspace, commit) == commit


def has_run(workspace: Workspace, record_digest: str) -> bool:
    return record_digest.isalnum() and _entry(workspace, record_digest).folder.exists()


def origin_of(workspace: Workspace) -> dict[str, Any]:
    """What a record leaves out so as to stay the same everywhere."""
    return {
        "pipeline": workspace.pipeline,
        "commit": _commit(workspace),
        "experiment": os.environ.get("DVC_EXP_NAME", ""),
        "time_ms": int(time.time() * 1000),
    }


def _entry(workspace: Workspace, record_digest: str) -> Entry:
    return Entry(workspace.state / "runs" / workspace.pipeline / record_digest)


def _copy(source: Path, target: Path) -> None:
    if not (target.exists() and target.read_bytes() == source.read_bytes()):
        with atomic_write(target) as (draft,):
            shutil.copyfile(source, draft)


@contextmanager
def skipping_damage(entry: Entry | None = None) -> Iterator[None]:
    """One bad file must not keep the other runs from MLflow, or fail a stage that has finished."""
    try:
        yield
    except DamagedFile as error:
        print(f"Warning: {error.path} is damaged, and is left out of MLflow.", file=sys.stderr)
        if entry:  # set aside, so that a sound copy in the workspace can take its place
            entry.folder.rename(entry.folder.with_name(f".damaged-{uuid.uuid4().hex}"))


def _enter_run(workspace: Workspace, folder: Path) -> None:
    entry = _entry(workspace, read_record(folder).digest)
    if not entry.folder.exists():
        with atomic_write(entry.folder) as (draft,):
            draft.mkdir()
            shutil.copyfile(verified_checkpoint(folder), draft / CHECKPOINT)
            shutil.copyfile(folder / RECORD, draft / RECORD)
            write_json(draft / ORIGIN, origin_of(workspace))


def _draw(workspace: Workspace, entry: Entry) -> None:
    """While the images are at hand. If they are not, a later sync may find them."""
    from whosthat.report.run import draw_run

    with suppress(WhosthatError, FileNotFoundError), atomic_write(entry.drawings) as (draft,):
        draw_run(replace(workspace, task=entry.record.recipe.task), entry.record, draft)


def _enter_scores(workspace: Workspace, path: Path) -> None:
    scores = read_document(path, "scores")
    entry = _entry(workspace, scores["record"])
    if entry.folder.exists() and scores["run"] == path.stem:  # else it is a user's copy
        _copy(path, entry.folder / SCORES)
        if not entry.drawings.exists():
            _draw(
                replace(workspace, results=path.parents[1].relative_to(workspace.root).as_posix()),
                entry,
            )


def _enter_release(workspace: Workspace, summary: Path) -> Entry | None:
    released = read_json(summary)["released"]
    entry, model = _entry(workspace, released["record"]), workspace.root / released["file"]
    if not (entry.folder.exists() and model.exists()):
        return None
    if not (entry.onnx and sha256_of(entry.onnx) == released["sha256"]):
        verify(model, released["sha256"])
        _copy(model, entry.folder / ONNX)
    return entry


def collect(workspace: Workspace) -> list[Entry]:
    """Enter both tasks' runs, scores and released models. Returns the releases."""
    root, releases = workspace.root, []
    folders = [*root.glob("models/**/runs/[!.]*"), *root.glob("models/**/refit")]
    names = {folder.name for folder in folders}
    for folder in folders:
        if (folder / RECORD).exists() and (folder / CHECKPOINT).exists():
            with skipping_damage():
                _enter_run(workspace, folder)
    for path in root.glob("results/**/scores/[!.]*.json"):
        if own_document(path, "scores") or path.stem in names:  # others are a user's
            with skipping_damage():
                _enter_scores(workspace, path)
    for summary in [*root.glob("results/release.json"), *root.glob("results/colour/release.json")]:
        with skipping_damage():
            releases.append(_enter_release(workspace, summary))
    return [entry for entry in releases if entry]


def entries(workspace: Workspace) -> list[Entry]:
    """This pipeline's runs, oldest first."""
    dated = []
    for entry in map(Entry, (workspace.state / "runs" / workspace.pipeline).glob("[!.]*")):
        with skipping_damage(entry):
            dated.append((entry.origin["time_ms"], entry.record.digest, entry))
    return [entry for *_, entry in sorted(dated)]


def prune(delivered: list[Entry], in_use: list[Entry]) -> None:
    """Drop the weights of the oldest runs that MLflow has. DVC's cache has them too."""
    total = 0
    for entry in reversed(delivered):
        files = [path for name in (CHECKPOINT, ONNX) if (path := entry.folder / name).exists()]
        total += sum(path.stat().st_size for path in files)
        if total > MOST_BYTES and entry not in in_use:
            (entry.folder / PRUNED).touch()
            for path in files:
                path.unlink()


def collect_studies(workspace: Workspace) -> list[Entry]:
    """Enter the study of a vision-language model and its adapters. Returns all that there are."""
    folder, adapters = (
        workspace.state / "probing" / workspace.pipeline,
        workspace.data("vlm/adapters"),
    )
    for index in [*adapters.glob(f"[!.]*/{INDEX}"), *workspace.model("vlm").glob(INDEX)]:
        with skipping_damage():
            bundle = Bundle(index.parent)
            if not (folder / bundle.facts["digest"]).exists():
                with atomic_write(folder / bundle.facts["digest"]) as (draft,):
                    draft.mkdir()
                    for file in (index, *map(bundle.file, bundle.facts["files"])):
                        shutil.copyfile(file, draft / file.name)
                    write_json(draft / ORIGIN, origin_of(workspace))
    return [Entry(entry) for entry in sorted(folder.glob("[!.]*"))]
