"""Brings MLflow up to date with the ledger. Safe to repeat, and to interrupt."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout
from mlflow.entities import Run

from whosthat.errors import WhosthatError
from whosthat.records.files import sha256_of
from whosthat.records.names import marked
from whosthat.records.runs import RECORD, honest_mean, verified_checkpoint
from whosthat.tracking import ledger, probing, registry, runs
from whosthat.tracking.store import Store, server_uri, store_lock
from whosthat.workspace.layout import Workspace

TEST_METRICS = ("macro_top1", "macro_top5", "top1", "ci_low", "ci_high")


class TrackingError(WhosthatError):
    """MLflow could not be written. The runs are safe in the ledger."""


@contextmanager
def talking_to(server: str | None) -> Iterator[None]:
    try:
        yield
    except WhosthatError:
        raise
    except Exception as error:  # MLflow passes on whatever its database, HTTP or S3 client raises
        # A server's message repeats the address, which may hold a password.
        kind = getattr(error, "error_code", type(error).__name__)
        problem = (
            f"the MLflow server in MLFLOW_TRACKING_URI is down or refused the request ({kind})"
            if server
            else f"mlflow.db could not be written ({str(error).splitlines()[0]})"
        )
        raise TrackingError(f"{problem}. No run is lost: `whosthat sync` delivers them.") from error


@contextmanager
def tolerating_outage() -> Iterator[None]:
    try:
        yield
    except TrackingError as error:
        print(f"Warning: {error}", file=sys.stderr, flush=True)


def close_killed(store: Store, known: list[Run]) -> None:
    """A live run holds its training lock, and the kernel frees that whatever kills it."""
    for run in known:
        active = run.info.status == "RUNNING" and run.info.lifecycle_stage == "active"
        if active and run.data.tags.get(runs.CLONE) == store.clone:
            lock = FileLock(store.workspace.training_lock(run.data.tags[runs.FINGERPRINT]))
            try:
                with lock.acquire(blocking=False):
                    store.client.set_terminated(run.info.run_id, "KILLED")
            except Timeout:
                continue


def _deliver_training(store: Store, known: list[Run], entry: ledger.Entry) -> Run:
    record, client = entry.record, store.client
    checkpoint = verified_checkpoint(entry.folder)
    params = record.recipe | {"data_digest": record.data_digest}
    run_id = runs.open_run(store, known, record.name, params, record.fingerprint, entry.origin)
    runs.log_history(store, run_id, record.history)
    facts: dict[str, float] = {
        "parameters": record.parameters,
        "selected_epoch": record.selected_epoch,
    }
    selected = {f"selected/{name}/macro_top1": score for name, score in record.validation.items()}
    if selected:
        facts["validation"] = honest_mean(record.validation)
    runs.log_metrics(store, run_id, facts | selected)
    for artifact in (checkpoint, entry.folder / RECORD):
        client.log_artifact(run_id, str(artifact))
    client.set_terminated(run_id, end_time=entry.origin["time_ms"])
    client.set_tag(run_id, runs.RECORD, record.digest)  # last: it says that all has arrived
    return client.get_run(run_id)


def _deliver_later_results(store: Store, run: Run, entry: ledger.Entry, is_release: bool) -> None:
    run_id, tags = run.info.run_id, run.data.tags
    if (scores := entry.scores) and tags.get(runs.SCORES) != scores["digest"]:
        values = {
            f"{prefix}/{marked(t['test'])}/{key}": t[key]
            for part, prefix in (("tests", "test"), ("network_alone", "network-alone"))
            for t in scores.get(part, [])
            for key in TEST_METRICS
        }
        runs.log_metrics(store, run_id, values)
        store.client.set_tag(run_id, runs.SCORES, scores["digest"])
    if onnx := entry.onnx:
        sha256 = sha256_of(onnx)  # a change to the exporter gives the same run a new file
        if tags.get(runs.REGISTERED) != sha256:
            registry.register(store, entry.record.task, run_id, onnx, sha256)
            store.client.set_tag(run_id, runs.REGISTERED, sha256)
        if is_release:
            registry.mark_released(store, entry.record.task, run_id, sha256)


def _deliver(store: Store, known: list[Run], entry: ledger.Entry, is_release: bool) -> None:
    run = next((r for r in known if r.data.tags.get(runs.RECORD) == entry.record.digest), None)
    if run is None:
        run = _deliver_training(store, known, entry)
        known[:] = [other for other in known if other.info.run_id != run.info.run_id]
    if run.info.lifecycle_stage == "active":
        _deliver_later_results(store, run, entry, is_release)


def sync(workspace: Workspace, server: str | None) -> int:
    """Returns how many runs the pipeline has."""
    # A temporary experiment's model is registered, but is not the release.
    is_temporary = workspace.checkout.resolve() != workspace.repository
    with store_lock(workspace):
        released = ledger.collect(workspace)
        entries, studies = ledger.entries(workspace), probing.collect(workspace)
        with talking_to(server):
            store = Store(workspace, server)
            known = runs.all_runs(store)
            close_killed(store, known)
            for entry in entries:
                with ledger.skipping_damage(entry):
                    _deliver(store, known, entry, entry in released and not is_temporary)
            for entry in studies:
                with ledger.skipping_damage(entry):
                    probing.deliver(store, known, entry)
    return len(entries) + len(studies)


def sync_if_possible(workspace: Workspace) -> None:
    with tolerating_outage():
        sync(workspace, server_uri())
