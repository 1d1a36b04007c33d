"""A study of a vision-language model as one MLflow run, with its layers as steps."""

import shutil
from typing import Any

import pandas as pd
from mlflow.entities import Metric, Run

from whosthat.records.bundles import Bundle
from whosthat.records.files import INDEX, read_json, write_json
from whosthat.tracking import ledger, runs
from whosthat.tracking.store import Store
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing


def collect(workspace: Workspace) -> list[ledger.Entry]:
    """Enter the workspace's study in the ledger, and return all that it holds."""
    shelf, record = workspace.state / "probing" / workspace.pipeline, workspace.model("vlm")
    if (record / INDEX).exists():
        with ledger.skipping_damage():
            bundle = Bundle(record)
            if not (shelf / bundle.facts["digest"]).exists():
                with publishing(shelf / bundle.facts["digest"]) as (draft,):
                    draft.mkdir()
                    for file in (record / INDEX, *map(bundle.file, bundle.facts["files"])):
                        shutil.copyfile(file, draft / file.name)
                    write_json(draft / ledger.ORIGIN, ledger.origin_of(workspace))
    return [ledger.Entry(folder) for folder in sorted(shelf.glob("[!.]*"))]


def _metrics(bundle: Bundle, time: int) -> list[Metric]:
    figures: dict[str, Any] = bundle.facts["figures"] | {"at_layer": None}
    figures["naming"] = figures["naming"] | {
        "only_for_others": None
    }  # its keys are no metric names
    flat = pd.json_normalize(figures, sep="/").select_dtypes(["number", "bool"]).iloc[0]
    by_layer = bundle.table("layers").set_index("layer").stack()
    metrics = [Metric(key, float(value), time, 0) for key, value in flat.items()]
    return metrics + [Metric(f"by_layer/{k}", v, time, layer) for (layer, k), v in by_layer.items()]


def deliver(store: Store, known: list[Run], entry: ledger.Entry) -> None:
    if any(run.data.tags.get(runs.RECORD) == entry.folder.name for run in known):
        return
    bundle, origin = Bundle(entry.folder), read_json(entry.folder / ledger.ORIGIN)
    files = [entry.folder / INDEX, *map(bundle.file, bundle.facts["files"])]
    run_id = runs.open_run(store, known, "vlm", bundle.facts["params"], entry.folder.name, origin)
    store.client.log_batch(run_id, _metrics(bundle, origin["time_ms"]))
    for file in files:
        store.client.log_artifact(run_id, str(file))
    store.client.set_terminated(run_id, end_time=origin["time_ms"])
    store.client.set_tag(run_id, runs.RECORD, entry.folder.name)  # it says that all has arrived
