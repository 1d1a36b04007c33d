"""Export the refit for use, and the run that never saw the tests for measuring."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.dataset import Dataset
from whosthat.deploy.export import export_run, require_agreement
from whosthat.records.files import sha256_of, write_json
from whosthat.records.runs import read_record
from whosthat.tracking.sync import sync_if_possible
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params

EXPORTS = {
    "released": ("refit", "silhouette.onnx"),
    "holdout": ("selected", "silhouette-holdout.onnx"),
}


def run(workspace: Workspace, params: Params) -> None:
    dataset, summary = Dataset(workspace), {}
    files = [workspace.model(file) for _, file in EXPORTS.values()]
    with publishing(*files, workspace.result("release.json")) as drafts:
        for (role, (folder, file)), draft in zip(EXPORTS.items(), drafts, strict=False):
            model = export_run(workspace.model(folder), draft)
            record = read_record(workspace.model(folder))
            summary[role] = {
                "file": f"models/{file}",
                "sha256": sha256_of(draft),
                "run": record.name,
                "record": record.digest,
                "agreement": require_agreement(model, draft, dataset, params.release.tolerance),
            }
        write_json(drafts[-1], summary)
    sync_if_possible(workspace)
    workspace.resume_file(read_record(workspace.model("refit")).fingerprint).unlink(missing_ok=True)
    print(f"Released {summary['released']['run']} as {summary['released']['file']}.")
