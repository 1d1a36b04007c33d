"""The release: the refit as an ONNX file for use, and its run as one for measuring."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from whosthat.config.params import Task
from whosthat.config.results import ReleaseSettings
from whosthat.deploy.export import write_card
from whosthat.deploy.files import RunFiles
from whosthat.deploy.predictor import OnnxModel
from whosthat.deploy.rejection import fit_rejection, logits_for
from whosthat.models.classifier import Classifier
from whosthat.models.encoding import device_of
from whosthat.models.familiarity import Familiar, embeddings, exemplar_rows
from whosthat.models.inference import Run, logit_batches
from whosthat.records import drop_resume_files, read_record
from whosthat.storage import atomic_write, sha256_of, write_json
from whosthat.workspace import Workspace


@dataclass(frozen=True)
class _Export:
    """A run as a float32 file, and the images that its weights never saw."""

    files: RunFiles
    agreement: dict[str, Any]
    rows: np.ndarray
    logits: np.ndarray

    def write(
        self, target: Path, most_loss: float | None, settings: ReleaseSettings
    ) -> dict[str, Any]:
        """With 8-bit weights, unless they lose more than `most_loss`."""
        record, dataset, int8 = self.files.run.record, self.files.run.dataset, dict[str, Any]()
        if most_loss is not None:
            self.files.write_int8(target)
            model = OnnxModel(target)
            logits = logits_for(model, dataset, self.rows)
            guesses = self.logits.argmax(axis=1), logits.argmax(axis=1)
            before, after = np.mean(guesses == dataset.targets[self.rows], axis=1)
            loss = round(float(before - after), 5)
            int8 = {"int8": {"loss": loss, "kept": loss <= most_loss}}
        if not (int8 and int8["int8"]["kept"]):
            shutil.copyfile(self.files.float32, target)
            model, logits = OnnxModel(target), self.logits
        rejection = fit_rejection(model, dataset, self.rows, logits, settings)
        write_card(target, rejection | {"offered": settings.offered})
        lowest = min(rejection["sure_above"])
        fitted = {"calibration_images": len(self.rows), "lowest_threshold": lowest}
        facts = {"run": record.name, "record": record.digest, "agreement": self.agreement}
        return {"sha256": sha256_of(target)} | facts | int8 | fitted


def _export(workspace: Workspace, folder: Path, file: Path, tolerance: float) -> _Export:
    run = Run.load(workspace, folder)
    dataset, head = run.dataset, run.model.head
    rows = (
        dataset.calibration_rows
        if run.record.refit
        else dataset.sets("validation")[dataset.main_test]
    )
    with run.predicting(workspace) as ready:
        if not any(run.card.numbers):
            exemplars = embeddings(ready, exemplar_rows(dataset, run.training_rows))
            head = Familiar(head, exemplars.to(device_of(run.model)), run.reads_blocks)
        batches = logit_batches(Classifier(ready.model.encoder, head), ready.dataset, rows)
        logits = np.concatenate([*batches])
    run = replace(run, model=Classifier(run.model.encoder, head).cpu().eval())
    files = RunFiles(workspace, run, tolerance, file)
    return _Export(files, files.write_float32(), rows, logits)


def release(workspace: Workspace, params: Task) -> None:
    settings, (winner, refit) = params.release, map(workspace.model, ("selected", "refit"))
    files = {"released": workspace.export(), "holdout": workspace.export("-holdout")}
    if params.has_small_file:
        files["small"] = workspace.export("-small")
    with (
        atomic_write(workspace.result("release.json"), *files.values()) as (summary, *drafts),
        tempfile.TemporaryDirectory() as scratch,
    ):
        (released, holdout, *small), plain = drafts, Path(scratch, "float32.onnx")
        export = _export(workspace, winner, plain, settings.tolerance)
        facts = [export.write(holdout, settings.int8_max_loss, settings)] * 2
        if read_record(refit).digest == export.files.run.record.digest:
            shutil.copyfile(holdout, released)
        else:
            export = _export(workspace, refit, plain, settings.tolerance)
            facts[0] = export.write(released, settings.int8_max_loss, settings)
        facts += [export.write(draft, settings.small_max_loss, settings) for draft in small]
        named = zip(files.items(), facts, strict=True)
        write_json(summary, {kind: {"file": f"models/{f.name}"} | own for (kind, f), own in named})
    drop_resume_files(workspace, refit)
    print(f"Exported {export.files.run.record.name} as models/{workspace.export().name}.")
