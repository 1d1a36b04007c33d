"""Every finished run that this repository has seen, kept outside the stage outputs.

The next experiment overwrites a stage's outputs, and a temporary experiment deletes them. From the
ledger, MLflow can be filled later: after a server was down, or after its database was deleted.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from whosthat.records.files import read_document, read_json, verify, write_json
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
    with publishing(target) as (draft,):
        shutil.copyfile(source, draft)


def enter_run(workspace: Workspace, folder: Path) -> Entry:
    entry = _entry(workspace, read_record(folder).digest)
    if not entry.folder.exists():
        with publishing(entry.folder) as (draft,):
            draft.mkdir()
            shutil.copyfile(verified_checkpoint(folder), draft / CHECKPOINT)
            shutil.copyfile(folder / RECORD, draft / RECORD)
            write_json(draft / ORIGIN, origin_of(workspace))
    return entry


def collect(workspace: Workspace) -> Entry | None:
    """Enter the runs, scores and released model that lie in a workspace. Returns the release."""
    for folder in [*workspace.model("runs").glob("[!.]*"), workspace.model("refit")]:
        if (folder / RECORD).exists() and (folder / CHECKPOINT).exists():
            enter_run(workspace, folder)
    for path in workspace.result("scores").glob("[!.]*.json"):
        scores = read_document(path, "scores")
        entry = _entry(workspace, scores["record"])
        if entry.folder.exists() and entry.scores != scores:
            _copy(path, entry.folder / SCORES)

    summary = workspace.result("release.json")
    if not summary.exists():
        return None
    released = read_json(summary)["released"]
    entry, model = _entry(workspace, released["record"]), workspace.root / released["file"]
    if entry.folder.exists() and model.exists() and not entry.onnx:
        verify(model, released["sha256"])
        _copy(model, entry.folder / ONNX)
    return entry if entry.onnx else None


def entries(workspace: Workspace) -> Iterator[Entry]:
    """This pipeline's runs, oldest first."""
    folders = (workspace.state / "runs" / workspace.pipeline).glob("[!.]*")
    yield from sorted(map(Entry, folders), key=lambda entry: entry.origin["time_ms"])
