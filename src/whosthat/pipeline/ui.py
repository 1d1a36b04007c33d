"""Syncing every pipeline's runs, and serving MLflow's UI."""

import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

from whosthat.errors import WhosthatError
from whosthat.pipeline.repository import pipelines_in_use, tool_environment
from whosthat.system import listen
from whosthat.tracking.runs import save_view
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


def _answers(host: str, port: int) -> bool:
    try:
        with closing(HTTPConnection(host, port, timeout=2)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except OSError:
        return False


def serve_ui(default: Workspace, host: str, port: int | None) -> None:
    port = _free_port(host, port)
    runs = sync_all(default, None)
    if server_uri():
        with tolerating_outage():
            sync_all(default, server_uri())
    with store_lock(default):
        page = save_view(Store(default, None))
    print(f"Starting MLflow with {runs} runs. Ctrl+C stops it.", flush=True)
    command = [sys.executable, "-m", "mlflow", "ui", "--host", host, "--port", str(port)]
    command += ["--backend-store-uri", sqlite_uri(default.repository / "mlflow.db")]
    command += ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    # MLflow's job runner starts several more processes, for features that are not used here.
    environment = tool_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    environment["PYTHONWARNINGS"] = "ignore"  # MLflow's own deprecations would bury the link
    with subprocess.Popen(command, cwd=default.root, env=environment) as server:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: server.terminate())
        while server.poll() is None:
            if _answers(host, port):
                print(f"Open http://{host}:{port}/{page}", flush=True)
                break
            time.sleep(0.1)
    sys.exit(max(server.returncode, 0))
