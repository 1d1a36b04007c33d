"""The release: the refit as an ONNX file for use, and its run as one for measuring."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from whosthat.config.params import Task
from whosthat.config.results import ReleaseSettings
from whosthat.deploy.export import export_run, require_agreement, write_card
from whosthat.deploy.predictor import OnnxModel
from whosthat.deploy.quantise import quantise
from whosthat.deploy.rejection import fit_rejection, logits_for
from whosthat.models.classifier import Classifier
from whosthat.models.familiarity import Familiar, embeddings, exemplar_rows
from whosthat.models.inference import Run, logits_of, top_guesses
from whosthat.records import drop_resume_files, read_record
from whosthat.storage import atomic_write, sha256_of, write_json
from whosthat.workspace import Workspace


def _with_familiarity(workspace: Workspace, run: Run) -> Run:
    rows = exemplar_rows(run.dataset, run.training_rows)
    with run.predicting(workspace) as model:
        exemplars = embeddings(model.encoder, run.dataset, rows, run.reads_blocks)
    head = Familiar(run.model.head, exemplars, run.reads_blocks)
    return replace(run, model=Classifier(run.model.encoder, head).eval())


def _in_int8(
    workspace: Workspace, run: Run, draft: Path, rows: np.ndarray, most_loss: float
) -> tuple[dict[str, Any], tuple[OnnxModel, np.ndarray] | None]:
    """Replaces the draft if 8 bits lose little enough, and then also gives it with its logits."""
    dataset = run.dataset
    with tempfile.TemporaryDirectory() as folder, run.predicting(workspace) as model:
        quantise(draft, copy := Path(folder, "int8.onnx"), run)
        logits = logits_for(small := OnnxModel(copy), dataset, rows)
        guesses = top_guesses(partial(logits_of, model), dataset, rows), logits.argmax(axis=1)
        before, after = np.mean(guesses == dataset.targets[rows], axis=1)
        if kept := (loss := round(float(before - after), 5)) <= most_loss:
            shutil.copyfile(copy, draft)
    return {"loss": loss, "kept": kept}, (small, logits) if kept else None


def _export(
    workspace: Workspace, run: Run, draft: Path, settings: ReleaseSettings
) -> dict[str, Any]:
    if not any(run.card.numbers):
        run = _with_familiarity(workspace, run)
    export_run(run, draft)
    facts: dict[str, Any] = {"run": run.record.name, "record": run.record.digest}
    facts["agreement"] = require_agreement(run.model, draft, run.dataset, settings.tolerance)
    dataset, name, small = run.dataset, run.dataset.main_test, None
    unseen = dataset.calibration_rows if run.record.refit else dataset.sets("validation")[name]
    if settings.int8_max_loss is not None:
        facts["int8"], small = _in_int8(workspace, run, draft, unseen, settings.int8_max_loss)
    shipped, logits = small or ((whole := OnnxModel(draft)), logits_for(whole, dataset, unseen))
    rejection = fit_rejection(shipped, dataset, unseen, logits, settings)
    write_card(draft, rejection | {"offered": settings.offered})
    facts |= {"calibration_images": len(unseen), "lowest_threshold": min(rejection["sure_above"])}
    return {"sha256": sha256_of(draft)} | facts


def release(workspace: Workspace, params: Task) -> None:
    winner, refit = Run.load(workspace, workspace.model("selected")), workspace.model("refit")
    files = workspace.export(), workspace.export("-holdout")
    with atomic_write(*files, workspace.result("release.json")) as (released, holdout, summary):
        facts = held_out = _export(workspace, winner, holdout, params.release)
        if read_record(refit).digest == winner.record.digest:
            shutil.copyfile(holdout, released)
        else:
            facts = _export(workspace, Run.load(workspace, refit), released, params.release)
        names = [{"file": f"models/{file.name}"} for file in files]
        write_json(summary, {"released": names[0] | facts, "holdout": names[1] | held_out})
    drop_resume_files(workspace, refit)
    print(f"Exported {facts['run']} as {names[0]['file']}.")
