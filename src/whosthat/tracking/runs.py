"""How a run looks in MLflow: its name, tags, parameters and metrics."""

import json
import time
from contextlib import suppress
from typing import Any

import pandas as pd
from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    LoggedModelOutput,
    Metric,
    Param,
    Run,
    ViewType,
)
from mlflow.exceptions import RestException

from whosthat.config.data import marked
from whosthat.config.training import Recipe
from whosthat.records import History, run_key, score_table
from whosthat.storage import INDEX, Bundle, csv_text, read_json
from whosthat.tracking import ledger
from whosthat.tracking.store import CLONE, COMMIT, RECORD, Store

KEY = "whosthat.fingerprint"  # of the run's name, recipe and data
SCORES, DRAWN, REGISTERED = "whosthat.scores", "whosthat.drawn", "whosthat.registered"
VIEW = "scores"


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


def _continues(store: Store, run: Run, history: History) -> bool:
    """Whether what the run has logged is the start of this history. Other code gives another."""
    points = store.client.get_metric_history(run.info.run_id, "train/loss")
    losses = {scores["epoch"]: scores.get("train/loss") for scores in history}
    return all(losses.get(point.step) == point.value for point in points)


def open_run(
    store: Store,
    known: list[Run],
    title: str,
    params: dict[str, Any],
    key: str,
    origin: dict[str, Any],
    history: History,
) -> str:
    """The id of an interrupted attempt at the same training, or else of a new run."""
    for run in known:
        tags, is_active = run.data.tags, run.info.lifecycle_stage == "active"
        is_attempt = tags.get(KEY) == key and tags.get(CLONE) == store.clone and RECORD not in tags
        if is_active and is_attempt and _continues(store, run, history):
            break
    else:
        optional = {COMMIT: origin["commit"], "dvc.exp": origin["experiment"]}
        tags = {KEY: key, CLONE: store.clone, "run": title.partition(" ")[0]}
        run = store.client.create_run(
            store.experiment,
            start_time=origin["time_ms"],
            tags=tags | {tag: value for tag, value in optional.items() if value},
            run_name=f"{title} {origin['experiment'] or key[:6]}",
        )
    store.client.log_batch(run.info.run_id, params=_flatten(params))
    return run.info.run_id


def open_training(
    store: Store,
    known: list[Run],
    name: str,
    recipe: Recipe,
    data_digest: str,
    origin: dict[str, Any],
    history: History,
) -> str:
    params = recipe.model_dump(mode="json") | {"data_digest": data_digest}
    title = f"{name} lr={recipe.lr:g}" if recipe.has_epochs else name
    run_id = open_run(
        store, known, title, params, run_key(name, recipe, data_digest), origin, history
    )
    source = json.dumps({"uri": "data/colour/split" if recipe.task == "colour" else "data/split"})
    dataset = Dataset(f"{recipe.task} images", data_digest[:32], "local", source)
    context = InputTag("mlflow.data.context", "training")
    store.client.log_inputs(run_id, [DatasetInput(dataset, [context])])
    log_history(store, run_id, history)
    return run_id


def _metric(key: str, value: float, step: float = 0) -> Metric:
    return Metric(key, value, int(time.time() * 1000), int(step))


def log_metrics(store: Store, run_id: str, values: dict[str, float]) -> None:
    store.client.log_batch(run_id, [_metric(*item) for item in values.items()])


def log_history(store: Store, run_id: str, history: History) -> None:
    """Only the curves that people choose by: the Compare page shows six metrics at a time."""
    new = list[Metric]()
    for key in history[0] if history else []:
        if key == "train/loss" or key.endswith("/macro_top1"):
            logged = {point.step for point in store.client.get_metric_history(run_id, key)}
            new += [_metric(key, e[key], e["epoch"]) for e in history if e["epoch"] not in logged]
    if new:
        store.client.log_batch(run_id, new)


def log_table(store: Store, run_id: str, name: str, table: pd.DataFrame) -> None:
    store.client.log_text(run_id, csv_text(table), f"{name}.csv")


def log_scores(store: Store, run_id: str, scores: dict[str, Any]) -> None:
    """A test is a metric if its validation set scored the run. The table has all of them."""
    tests = {marked(test["test"]): test for test in scores["tests"]}
    shown = tests.keys() & scores["validation"].keys() or tests.keys()
    log_metrics(store, run_id, {f"test/{n}/macro_top1": tests[n]["macro_top1"] for n in shown})
    table = score_table([scores])
    log_table(store, run_id, "scores", table.assign(test=table["test"].map(marked)))


def name_model(store: Store, run_id: str, name: str, recipe: Recipe) -> None:
    """For the column Models. The weights stay among the run's artifacts."""
    client = store.client
    with suppress(RestException):  # a server before MLflow 3 has no such column
        if not ((outputs := client.get_run(run_id).outputs) and outputs.model_outputs):
            model = client.create_logged_model(
                store.experiment, name, run_id, model_type=recipe.model
            )
            client.finalize_logged_model(model.model_id, "READY")
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])


def save_view(store: Store) -> str:
    """Returns the address, on a server, of the runs with their scores, the best first."""
    keys = {key for run in all_runs(store) for key in run.data.metrics if key.startswith("test/")}
    metrics = [f"metrics.`{key}`" for key in ["validation", *sorted(keys)]]
    columns = [*metrics, "attributes.`Models`", "params.`model`", "params.`task`"]
    view = {"orderByKey": columns[0], "orderByAsc": False, "selectedColumns": columns}
    view |= {"columnOrder": columns, "columnWidths": dict.fromkeys(metrics, 165)}
    store.client.set_experiment_tag(
        store.experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view)
    )
    # Without the workflow, MLflow's sidebar leads to LLM traces.
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return f"#/experiments/{store.experiment}/runs?{query}"


def _study_metrics(bundle: Bundle, time: int) -> list[Metric]:
    if "history" in bundle.facts:  # an adapter
        return [
            Metric(key, value, time, each["step"])
            for each in bundle.facts["history"]
            for key, value in each.items()
        ]
    figures = pd.json_normalize(bundle.facts["figures"], sep="/").select_dtypes(["number", "bool"])
    # The first are among the curves, and the keys of the second are no metric names.
    flat = figures.loc[0, ~figures.columns.str.contains("at_layer/|only_for_others/")]
    by_layer = bundle.table("layers").set_index("layer").stack()
    metrics = [Metric(key, float(value), time, 0) for key, value in flat.items()]
    return metrics + [Metric(f"by_layer/{k}", v, time, layer) for (layer, k), v in by_layer.items()]


def deliver_study(store: Store, known: list[Run], entry: ledger.Entry) -> None:
    """A study of a vision-language model is one run, with its layers as steps. So is an adapter."""
    if any(run.data.tags.get(RECORD) == entry.folder.name for run in known):
        return
    bundle, origin = Bundle(entry.folder), read_json(entry.folder / ledger.ORIGIN)
    files = [entry.folder / INDEX, *map(bundle.file, bundle.facts["files"])]
    title = "vlm-teach" if "history" in bundle.facts else "vlm"
    run_id = open_run(store, known, title, bundle.facts["params"], entry.folder.name, origin, [])
    store.client.log_batch(run_id, _study_metrics(bundle, origin["time_ms"]))
    for file in files:
        store.client.log_artifact(run_id, str(file))
    store.client.set_terminated(run_id, end_time=origin["time_ms"])
    store.client.set_tag(run_id, RECORD, entry.folder.name)  # it says that all has arrived
