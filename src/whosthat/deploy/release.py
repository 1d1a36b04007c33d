"""The release: the refit as an ONNX file for use, and its run as one for measuring."""

from __future__ import annotations

import shutil
import tempfile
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
from whosthat.models.inference import Run, logits_of, top_guesses
from whosthat.records import drop_resume_files, read_record
from whosthat.storage import atomic_write, sha256_of, write_json
from whosthat.workspace import Workspace


def _export(
    workspace: Workspace, run: Run, draft: Path, settings: ReleaseSettings
) -> dict[str, Any]:
    export_run(run, draft)
    facts: dict[str, Any] = {"run": run.record.name, "record": run.record.digest}
    facts["agreement"] = require_agreement(run.model, draft, run.dataset, settings.tolerance)
    dataset, name = run.dataset, run.dataset.main_test
    unseen = dataset.calibration_rows if run.record.refit else dataset.sets("validation")[name]
    logits = None
    if settings.int8_max_loss is not None:
        with tempfile.TemporaryDirectory() as folder, run.predicting(workspace) as model:
            quantise(draft, copy := Path(folder, "int8.onnx"), run)
            found, targets = logits_for(OnnxModel(copy), dataset, unseen), dataset.targets[unseen]
            before = top_guesses(partial(logits_of, model), dataset, unseen) == targets
            loss = round(float(before.mean() - np.mean(found.argmax(axis=1) == targets)), 5)
            facts["int8"] = {"loss": loss, "kept": loss <= settings.int8_max_loss}
            if facts["int8"]["kept"]:
                logits = found
                shutil.copyfile(copy, draft)
    shipped = OnnxModel(draft)
    logits = logits_for(shipped, dataset, unseen) if logits is None else logits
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
