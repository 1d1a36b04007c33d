"""How a run looks in MLflow: its name, tags, parameters and metrics."""

import json
import time
from typing import Any

from mlflow.entities import Metric, Param, Run, ViewType

from whosthat.records.names import TEMPLATE_MODELS
from whosthat.tracking.store import Store

FINGERPRINT, RECORD, CLONE = "whosthat.fingerprint", "whosthat.record", "whosthat.clone"
SCORES, REGISTERED = "whosthat.scores", "whosthat.registered"


def all_runs(store: Store) -> list[Run]:
    """Deleted runs count too, so that a sync does not bring them back."""
    runs, token = list[Run](), None
    while True:
        page = store.client.search_runs([store.experiment], "", ViewType.ALL, page_token=token)
        runs += page
        if not (token := page.token):
            return runs


def _flatten(values: dict[str, Any], prefix: str = "") -> list[Param]:
    params = []
    for key, value in values.items():
        if isinstance(value, dict):
            params += _flatten(value, f"{prefix}{key}.")
        else:
            params.append(
                Param(prefix + key, value if isinstance(value, str) else json.dumps(value))
            )
    return params


def open_run(
    store: Store,
    known: list[Run],
    name: str,
    params: dict[str, Any],
    fingerprint: str,
    origin: dict[str, Any],
) -> str:
    """The id of an interrupted attempt at the same training, or else of a new run."""
    for run in known:
        same = run.data.tags.get(FINGERPRINT) == fingerprint and RECORD not in run.data.tags
        if (
            same
            and run.data.tags.get(CLONE) == store.clone
            and run.info.lifecycle_stage == "active"
        ):
            break
    else:
        tags = {FINGERPRINT: fingerprint, CLONE: store.clone, "run": name}
        optional = {"mlflow.source.git.commit": origin["commit"], "dvc.exp": origin["experiment"]}
        frozen = params["model"] == "dinov2" and not params.get("tune_blocks")
        learns = "lr" in params and not frozen and params["model"] not in TEMPLATE_MODELS
        rate = f" lr={params['lr']:g}" if learns else ""
        run = store.client.create_run(
            store.experiment,
            start_time=origin["time_ms"],
            tags=tags | {key: value for key, value in optional.items() if value},
            run_name=f"{name}{rate} {origin['experiment'] or fingerprint[:6]}",
        )
    store.client.log_batch(run.info.run_id, params=_flatten(params))
    return run.info.run_id


def log_metrics(store: Store, run_id: str, values: dict[str, float], step: int = 0) -> None:
    now = int(time.time() * 1000)
    store.client.log_batch(run_id, [Metric(key, value, now, step) for key, value in values.items()])


def log_history(store: Store, run_id: str, history: list[dict[str, float]]) -> None:
    logged = {point.step for point in store.client.get_metric_history(run_id, "epoch")}
    for scores in history:
        if scores["epoch"] not in logged:
            log_metrics(store, run_id, scores, int(scores["epoch"]))
