"""A run's folder: its checkpoint, and the record from which MLflow can be rebuilt.

A record holds no run id, time or path, so the same training gives the same bytes anywhere.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any

from whosthat.records.files import digest_of, read_document, stamp, verify, write_document
from whosthat.records.names import COPIED_LEAKED
from whosthat.workspace.layout import Workspace

RECORD = "record.json"
CHECKPOINT = "checkpoint.safetensors"


def honest_mean(validation: dict[str, float]) -> float:
    return fmean(score for name, score in validation.items() if name != COPIED_LEAKED)


@dataclass(frozen=True)
class RunRecord:
    name: str
    recipe: dict[str, Any]
    data_digest: str
    fingerprint: str  # of everything that decides the weights; known before training starts
    refit: bool
    parameters: int
    training_images: int
    checks: dict[str, Any]
    history: list[dict[str, float]]
    selected_epoch: int
    validation: dict[str, float]  # macro top-1 of the selected checkpoint, by validation set
    artifacts: dict[str, str]  # file name to SHA-256

    @property
    def task(self) -> str:
        return self.recipe.get("task", "silhouette")

    @property
    def digest(self) -> str:
        return digest_of({**stamp("run"), **asdict(self)})


def write_record(folder: Path, record: RunRecord) -> None:
    write_document(folder / RECORD, "run", asdict(record))


def read_record(folder: Path) -> RunRecord:
    document = read_document(folder / RECORD, "run")
    return RunRecord(**{field.name: document[field.name] for field in fields(RunRecord)})


def verified_checkpoint(folder: Path) -> Path:
    verify(folder / CHECKPOINT, read_record(folder).artifacts[CHECKPOINT])
    return folder / CHECKPOINT


def drop_resume_files(workspace: Workspace, runs: Iterable[Path]) -> None:
    """For runs that DVC has stored. Until it has, a kill would cost all of their epochs."""
    for folder in runs:
        workspace.resume_file(read_record(folder).fingerprint).unlink(missing_ok=True)
