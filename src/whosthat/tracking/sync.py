"""Brings MLflow up to date with the ledger. Safe to repeat, and to interrupt."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import pandas as pd
from filelock import FileLock, Timeout
from mlflow.entities import Run

from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError
from whosthat.records import RECORD, History, honest_mean, run_key
from whosthat.storage import sha256_of
from whosthat.tracking import ledger, registry, runs
from whosthat.tracking.store import Store, server_uri, store_lock
from whosthat.workspace import Workspace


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
            lock = FileLock(store.workspace.training_state(f"{run.data.tags[runs.KEY]}.lock"))
            try:
                with lock.acquire(blocking=False):
                    store.client.set_terminated(run.info.run_id, "KILLED")
            except Timeout:
                continue


def _deliver_training(store: Store, known: list[Run], entry: ledger.Entry) -> Run:
    record, client = entry.record, store.client
    artifacts = [*filter(None, [entry.checkpoint]), entry.folder / RECORD]
    run_id = runs.open_training(
        store, known, record.name, record.recipe, record.data_digest, entry.origin, record.history
    )
    for tag in ("parameters", "selected_epoch"):
        client.set_tag(run_id, tag, getattr(record, tag))
    if record.validation:
        runs.log_metrics(store, run_id, {"validation": round(honest_mean(record.validation), 5)})
    runs.name_model(store, run_id, record.name, record.recipe)
    runs.log_table(store, run_id, "history", pd.DataFrame(record.history))
    for artifact in artifacts:
        client.log_artifact(run_id, str(artifact))
    client.set_terminated(run_id, end_time=entry.origin["time_ms"])
    client.set_tag(run_id, runs.RECORD, record.digest)  # last: it says that all has arrived
    return client.get_run(run_id)


def _deliver_later_results(store: Store, run: Run, entry: ledger.Entry, is_release: bool) -> None:
    run_id, tags = run.info.run_id, run.data.tags
    if (scores := entry.scores) and tags.get(runs.SCORES) != scores["digest"]:
        runs.log_scores(store, run_id, scores)
        store.client.set_tag(run_id, runs.SCORES, scores["digest"])
    if entry.drawings.exists() and runs.DRAWN not in tags:
        store.client.log_artifacts(run_id, str(entry.drawings))
        store.client.set_tag(run_id, runs.DRAWN, "yes")
    if onnx := entry.onnx:
        # A change to the exporter gives the same run a new file.
        sha256, task = sha256_of(onnx), entry.record.recipe.task
        if tags.get(runs.REGISTERED) != (version := f"{store.model_name(task)}/{sha256}"):
            registry.register(store, task, run_id, onnx, sha256)
            store.client.set_tag(run_id, runs.REGISTERED, version)
        if is_release:
            registry.mark_released(store, task, run_id, sha256)


def _deliver(store: Store, known: list[Run], entry: ledger.Entry, is_release: bool) -> None:
    run = next((r for r in known if r.data.tags.get(runs.RECORD) == entry.record.digest), None)
    if run is None:
        run = _deliver_training(store, known, entry)
        known[:] = [other for other in known if other.info.run_id != run.info.run_id]
    if run.info.lifecycle_stage == "active":
        _deliver_later_results(store, run, entry, is_release)


def sync(workspace: Workspace, server: str | None, releasing: Collection[str] = ()) -> int:
    """Returns how many runs the pipeline has.

    `releasing` names the tasks whose model the calling stage releases. If an experiment does,
    its model is registered but held back: `@released` stays where it is until a `dvc repro`.
    """
    with store_lock(workspace):
        exported = ledger.collect(workspace)
        entries, studies = ledger.entries(workspace), ledger.collect_studies(workspace)
        exported = [entry for entry in exported if entry in entries]  # some may be damaged
        for entry in exported:
            if entry.record.recipe.task in releasing:
                entry.hold(workspace.in_experiment)
        released = [e for e in exported if not (e.is_held or workspace.in_experiment)]
        with talking_to(server):
            store = Store(workspace, server)
            known = runs.all_runs(store)
            close_killed(store, known)
            for entry in entries:
                with ledger.skipping_damage(entry):
                    _deliver(store, known, entry, entry in released)
            for entry in studies:
                with ledger.skipping_damage(entry):
                    runs.deliver_study(store, known, entry)
        ledger.prune(entries, exported)
    return len(entries) + len(studies)


def sync_if_possible(workspace: Workspace, releasing: Collection[str] = ()) -> None:
    with tolerating_outage():
        sync(workspace, server_uri(), releasing)


def register(workspace: Workspace, params: object) -> None:
    """The last stage. It also delivers what DVC took from its run cache."""
    sync_if_possible(workspace, [] if workspace.in_experiment else ["silhouette", "colour"])
    if workspace.in_experiment:
        # The next `dvc repro` finds this file changed, writes it anew, and so runs this stage
        # again, although an applied experiment leaves nothing else to do.
        with workspace.fingerprint("register").open("a", encoding="utf-8") as file:
            file.write("An experiment ran this stage, and left @released where it was.\n")
        print("This is an experiment, so @released stays. `dvc repro` releases its model.")


class LiveRun:
    """Shows a run in MLflow while it trains. If MLflow fails, training goes on without it."""

    def __init__(self, workspace: Workspace, name: str, recipe: Recipe, data_digest: str) -> None:
        self._workspace, self._run = workspace, (name, recipe, data_digest)
        self._store: Store | None = None
        self._run_id: str | None = None
        with store_lock(workspace):
            ledger.collect(workspace)
            records = (entry.record for entry in ledger.entries(workspace))
            self._earlier = [r.history for r in records if r.key == run_key(*self._run)]
            with self._attempt():
                self._store = Store(workspace, server_uri())
                close_killed(self._store, runs.all_runs(self._store))

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        with tolerating_outage(), talking_to(server_uri()):
            try:
                yield
            except Exception:
                self._store = None
                raise

    def log(self, history: History) -> None:
        """A rerun stays out of MLflow for as long as it repeats a run that is there."""
        store, repeats = self._store, any(old[: len(history)] == history for old in self._earlier)
        if store is None or repeats:
            return
        with self._attempt():
            if self._run_id is None:
                with store_lock(self._workspace):
                    known, origin = runs.all_runs(store), ledger.origin_of(self._workspace)
                    self._run_id = runs.open_training(store, known, *self._run, origin, history)
                    store.client.update_run(self._run_id, status="RUNNING")
            runs.log_history(store, self._run_id, history)

    def abandon(self, status: str) -> None:
        if self._store and self._run_id:
            with self._attempt():
                self._store.client.set_terminated(self._run_id, status)


@contextmanager
def live_run(
    workspace: Workspace, name: str, recipe: Recipe, data_digest: str
) -> Iterator[Callable[[History], None]]:
    """Around a training, which reports its history at the start and after each epoch."""
    with FileLock(workspace.training_state(f"{run_key(name, recipe, data_digest)}.lock")):
        live = LiveRun(workspace, name, recipe, data_digest)
        try:
            yield live.log
        except BaseException as error:
            live.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        sync_if_possible(workspace)
