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
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from whosthat.records.files import DamagedFile, read_document, read_json, verify, write_json
from whosthat.records.runs import CHECKPOINT, RECORD, RunRecord, read_record, verified_checkpoint
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

ORIGIN, SCORES, ONNX = "origin.json", "scores.json", "model.onnx"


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
    def onnx(self) -> Path | None:
        return self.folder / ONNX if (self.folder / ONNX).exists() else None


def _commit(workspace: Workspace) -> str:
    if shutil.which("git") is None:
        return ""
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    return subprocess.run(
        command, cwd=workspace.root, capture_output=True, text=True
    ).stdout.strip()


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
        with publishing(target) as (draft,):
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
        with publishing(entry.folder) as (draft,):
            draft.mkdir()
            shutil.copyfile(verified_checkpoint(folder), draft / CHECKPOINT)
            shutil.copyfile(folder / RECORD, draft / RECORD)
            write_json(draft / ORIGIN, origin_of(workspace))


def _enter_scores(workspace: Workspace, path: Path) -> None:
    entry = _entry(workspace, read_document(path, "scores")["record"])
    if entry.folder.exists():
        _copy(path, entry.folder / SCORES)


def _enter_release(workspace: Workspace, summary: Path) -> Entry | None:
    released = read_json(summary)["released"]
    entry, model = _entry(workspace, released["record"]), workspace.root / released["file"]
    if not (entry.folder.exists() and model.exists()):
        return None
    verify(model, released["sha256"])
    _copy(model, entry.folder / ONNX)
    return entry


def collect(workspace: Workspace) -> list[Entry]:
    """Enter both tasks' runs, scores and released models. Returns the releases."""
    root, releases = workspace.root, []
    for folder in [*root.glob("models/**/runs/[!.]*"), *root.glob("models/**/refit")]:
        if (folder / RECORD).exists() and (folder / CHECKPOINT).exists():
            with skipping_damage():
                _enter_run(workspace, folder)
    for path in root.glob("results/**/scores/[!.]*.json"):
        with skipping_damage():
            _enter_scores(workspace, path)
    for summary in root.glob("results/**/release.json"):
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
