"""Shows a run in MLflow while it trains. If MLflow fails, training goes on without it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from whosthat.tracking import ledger, runs
from whosthat.tracking.store import Store, server_uri, store_lock
from whosthat.tracking.sync import close_killed, talking_to, tolerating_outage
from whosthat.workspace.layout import Workspace


class LiveRun:
    def __init__(
        self,
        workspace: Workspace,
        name: str,
        recipe: dict[str, Any],
        fingerprint: str,
        data_digest: str,
    ) -> None:
        self._open: tuple[Store, str] | None = None
        with self._attempt(), store_lock(workspace):
            store = Store(workspace, server_uri())
            known = runs.all_runs(store)
            close_killed(store, known)
            finished = [run.data.tags for run in known if runs.RECORD in run.data.tags]
            # A forced rerun gives the record that MLflow already has.
            if all(tags.get(runs.FINGERPRINT) != fingerprint for tags in finished):
                origin = ledger.origin_of(workspace)
                params = recipe | {"data_digest": data_digest}
                run_id = runs.open_run(store, known, name, params, fingerprint, origin)
                store.client.update_run(run_id, status="RUNNING")
                self._open = store, run_id

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        with tolerating_outage(), talking_to(server_uri()):
            try:
                yield
            except Exception:
                self._open = None
                raise

    def log(self, history: list[dict[str, float]]) -> None:
        if self._open:
            with self._attempt():
                runs.log_history(*self._open, history)

    def abandon(self, status: str) -> None:
        if self._open:
            store, run_id = self._open
            with self._attempt():
                store.client.set_terminated(run_id, status)
