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
from mlflow.entities.model_registry import RegisteredModel
from mlflow.store.db.utils import _initialize_tables
from sqlalchemy import create_engine

from whosthat.config.params import Project, load_project
from whosthat.errors import WhosthatError
from whosthat.storage import atomic_write
from whosthat.tracking import ledger
from whosthat.workspace import Workspace

# MLflow's defaults keep retrying a dead server for minutes, while training waits.
PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
# Its "View run at" line repeats the server's address, with any password in it.
QUIET = {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "1", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "0"}
OWNER, CLONE, RECORD = "whosthat.project", "whosthat.clone", "whosthat.record"
COMMIT, ALIAS = "mlflow.source.git.commit", "released"
ABSOLUTE_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


class NameTaken(WhosthatError):
    """Another project has the name, and would lose its released model to this one."""


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def store_lock(workspace: Workspace) -> FileLock:
    """Unlocked, two processes corrupt a new database and deliver the same run twice."""
    return FileLock(workspace.state / "mlflow.lock", is_singleton=True)


def _create(database: Path) -> None:
    with atomic_write(database) as (draft,):
        engine = create_engine(sqlite_uri(draft))
        _initialize_tables(engine)
        engine.dispose()


def _relocate(database: Path, artifacts: str, experiment: str) -> None:
    """MLflow stores absolute paths, which a moved or copied repository leaves behind."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        ours = connection.execute(
            "SELECT artifact_location FROM experiments WHERE name = ? OR experiment_id IN "
            "(SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = ?)",
            (experiment, CLONE),
        )
        roots = {location.rsplit("/", 1)[0] + "/" for (location,) in ours}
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

    def __init__(
        self, workspace: Workspace, server: str | None, project: Project | None = None
    ) -> None:
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        os.environ.update({**PATIENCE, **os.environ, **QUIET})
        self.workspace, self.project = workspace, project or load_project(workspace)
        study = "" if workspace.pipeline == "default" else f"-{workspace.pipeline}"
        self.name = self.project.name + study
        experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or self.name
        database = workspace.repository / "mlflow.db"
        artifacts = (workspace.repository / "mlruns").as_uri()
        if server is None:
            if not database.exists():
                _create(database)
            _relocate(database, artifacts, experiment)
        uri = server or sqlite_uri(database)
        self.client = MlflowClient(uri, registry_uri=uri)
        self.owner = {OWNER: self.project.id} if server and self.project.id else {}
        if server:
            self._claim_name()
        folder = None if server else f"{artifacts}/{quote(experiment, safe='')}"
        self.experiment = self._experiment(experiment, folder)

    def model_name(self, task: str) -> str:
        return f"{self.name}-{task}"

    def registered_model(self, task: str) -> RegisteredModel | None:
        return next(
            iter(self.client.search_registered_models(f"name = {self.model_name(task)!r}")), None
        )

    def _was_released_here(self, model: RegisteredModel) -> bool:
        """For a model without an owner: is its release a run of this clone, or of its history?"""
        if ALIAS not in model.aliases:
            return True
        run_id = self.client.get_model_version_by_alias(model.name, ALIAS).run_id
        tags = self.client.get_run(run_id).data.tags if run_id else {}
        return (
            tags.get(CLONE) == self.clone
            or ledger.has_run(self.workspace, tags.get(RECORD, ""))
            or ledger.has_commit(self.workspace, tags.get(COMMIT, ""))
        )

    def _claim_name(self) -> None:
        """On a shared server, the first project to use a name puts its id on it."""
        experiment = self.client.get_experiment_by_name(self.name)
        models = list(filter(None, map(self.registered_model, ("silhouette", "colour"))))
        owners = {entity.tags.get(OWNER) for entity in filter(None, [experiment, *models])}
        unowned = [model for model in models if OWNER not in model.tags]
        if owners - {None, self.project.id} or not all(map(self._was_released_here, unowned)):
            raise NameTaken(
                f"another project has the name `{self.name}` on this MLflow server. Give this one "
                "another `project.name` in params.yaml. If both are one project, their "
                f"`project.id` must be that in the tag `{OWNER}` of its registered model."
            )
        for model in unowned if self.owner else []:
            self.client.set_registered_model_tag(model.name, OWNER, self.project.id)

    def _experiment(self, name: str, artifacts: str | None) -> str:
        """One that MLFLOW_EXPERIMENT_NAME names may be shared, and so gets no owner."""
        owner = self.owner if name == self.name else {}
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            return self.client.create_experiment(name, artifacts, owner)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:  # it would block its name
            self.client.restore_experiment(experiment.experiment_id)
        if owner and OWNER not in experiment.tags:
            self.client.set_experiment_tag(experiment.experiment_id, OWNER, owner[OWNER])
        return experiment.experiment_id

    @property
    def clone(self) -> str:
        """Tells this repository's live runs from a colleague's on a shared server."""
        path = self.workspace.state / "clone-id"
        if not path.exists():
            with atomic_write(path) as (draft,):
                draft.write_text(uuid.uuid4().hex)
        return path.read_text()
