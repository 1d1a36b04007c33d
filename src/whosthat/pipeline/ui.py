"""Syncing every pipeline's runs, and serving MLflow's UI."""

import os
import sys
from contextlib import suppress

from whosthat.errors import WhosthatError
from whosthat.pipeline.repository import pipelines_in_use, tool_environment
from whosthat.system import listen
from whosthat.tracking.store import Store, server_uri, sqlite_uri, store_lock
from whosthat.tracking.sync import sync, tolerating_outage
from whosthat.workspace import Workspace


def sync_all(default: Workspace, server: str | None) -> int:
    return sum(sync(workspace, server) for workspace in pipelines_in_use(default))


def _free_port(host: str, wanted: int | None) -> int:
    """Unless one is asked for, the first from MLflow's own, which macOS takes for AirPlay."""
    *others, last = [wanted] if wanted else range(5000, 5010)
    for port in others:
        with suppress(WhosthatError), listen(host, port):
            return port
    with listen(host, last):
        return last


def serve_ui(default: Workspace, host: str, port: int | None) -> None:
    port = _free_port(host, port)
    runs = sync_all(default, None)
    if server_uri():
        with tolerating_outage():
            sync_all(default, server_uri())
    with store_lock(default):  # MLflow's own front page leads to LLM traces, not to runs
        page = f"#/experiments/{Store(default, None).experiment}/runs?workflowType=machine_learning"
    print(f"{runs} runs. Ctrl+C stops the server. Open http://{host}:{port}/{page}", flush=True)
    command = [sys.executable, "-m", "mlflow", "ui", "--host", host, "--port", str(port)]
    command += [
        "--backend-store-uri",
        sqlite_uri(default.repository / "mlflow.db"),
        "--workers",
        "1",
    ]
    # MLflow's job runner starts several more processes, for features that are not used here.
    environment = tool_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    os.chdir(default.root)
    os.execve(sys.executable, command, environment)
