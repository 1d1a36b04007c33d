"""Opening MLflow: the server in `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the repository."""

import logging
import os
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import LifecycleStage
from mlflow.store.db.utils import _initialize_tables
from sqlalchemy import create_engine

from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

# MLflow's defaults keep retrying a dead server for minutes, while training waits.
PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
ABSOLUTE_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def store_lock(workspace: Workspace) -> FileLock:
    """Unlocked, two processes corrupt a new database and deliver the same run twice."""
    return FileLock(workspace.state / "mlflow.lock", is_singleton=True)


def _create(database: Path) -> None:
    with publishing(database) as (draft,):
        engine = create_engine(sqlite_uri(draft))
        _initialize_tables(engine)
        engine.dispose()


def _relocate(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths, which a moved or copied repository leaves behind."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        ours = "SELECT artifact_location FROM experiments WHERE name LIKE 'whosthat%'"
        roots = {location.rsplit("/", 1)[0] + "/" for (location,) in connection.execute(ours)}
        for old in {root for root in roots if root.endswith("/mlruns/")} - {artifacts + "/"}:
            for table, columns in ABSOLUTE_PATHS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": artifacts + "/"},
                    )


class Store:
    """One pipeline's experiment. Hold `store_lock` while making or changing runs."""

    def __init__(self, workspace: Workspace, server: str | None) -> None:
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        os.environ.update({**PATIENCE, **os.environ, "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "0"})
        self.workspace = workspace
        is_default = workspace.pipeline == "default"
        self.name = "whosthat" if is_default else f"whosthat-{workspace.pipeline}"
        database = workspace.repository / "mlflow.db"
        artifacts = (workspace.repository / "mlruns").as_uri()
        if server is None:
            if not database.exists():
                _create(database)
            _relocate(database, artifacts)
        uri = server or sqlite_uri(database)
        self.client = MlflowClient(uri, registry_uri=uri)
        self.experiment = self._experiment(None if server else f"{artifacts}/{quote(self.name)}")

    def _experiment(self, artifacts: str | None) -> str:
        experiment = self.client.get_experiment_by_name(self.name)
        if experiment is None:
            return self.client.create_experiment(self.name, artifacts)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:  # it would block its name
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    @property
    def clone(self) -> str:
        """Tells this repository's live runs from a colleague's on a shared server."""
        path = self.workspace.state / "clone-id"
        if not path.exists():
            with publishing(path) as (draft,):
                draft.write_text(uuid.uuid4().hex)
        return path.read_text()
