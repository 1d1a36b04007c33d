"""Export the refit for use, and the run that never saw the tests for measuring."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whosthat.data.tasks import open_dataset
from whosthat.deploy.doubt import fit_doubt
from whosthat.deploy.export import export_run, require_agreement
from whosthat.models.checkpoint import load_checkpoint
from whosthat.records.files import sha256_of, write_json
from whosthat.records.runs import drop_resume_files, read_record, verified_checkpoint
from whosthat.tracking.sync import sync_if_possible
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import TaskParams


def run(workspace: Workspace, params: TaskParams) -> None:
    refit, selected = workspace.model("refit"), workspace.model("selected")
    dataset = open_dataset(workspace, read_record(selected).recipe)
    # The refit has seen the validation images, and so takes these thresholds too.
    winner, card = load_checkpoint(verified_checkpoint(selected))
    doubt = fit_doubt(winner, card.temperature, dataset)

    def export(folder: Path, draft: Path) -> dict[str, Any]:
        model, record = export_run(folder, draft, doubt), read_record(folder)
        agreement = require_agreement(model, draft, dataset, params.release.tolerance)
        facts = {"sha256": sha256_of(draft), "run": record.name, "record": record.digest}
        return facts | {"lowest_threshold": min(doubt["sure_above"]), "agreement": agreement}

    files = workspace.export(), workspace.export("-holdout")
    with publishing(*files, workspace.result("release.json")) as (released, holdout, summary):
        facts = held_out = export(refit, released)
        if facts["record"] == read_record(selected).digest:
            shutil.copyfile(released, holdout)
        else:
            held_out = export(selected, holdout)
        names = [{"file": f"models/{file.name}"} for file in files]
        write_json(summary, {"released": names[0] | facts, "holdout": names[1] | held_out})
    sync_if_possible(workspace)
    drop_resume_files(workspace, [refit])
    print(f"Released {facts['run']} as {names[0]['file']}.")
