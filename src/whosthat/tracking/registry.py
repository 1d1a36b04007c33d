"""Released models in MLflow's model registry."""

import tempfile
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from whosthat.tracking.store import Store

ALIAS = "released"


def _model_name(store: Store) -> str:
    return f"{store.name}-silhouette"


def _version_of(store: Store, run_id: str) -> ModelVersion | None:
    return next(iter(store.client.search_model_versions(f"run_id = '{run_id}'")), None)


def register(store: Store, run_id: str, onnx_file: Path) -> None:
    import mlflow.onnx
    import onnx

    client, name = store.client, _model_name(store)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        mlflow.onnx.save_model(
            onnx.load(onnx_file),
            str(model),
            pip_requirements=["onnx", "onnxruntime"],
            onnx_execution_providers=["CPUExecutionProvider"],
            save_as_external_data=False,
        )
        client.log_artifacts(run_id, str(model), "model")
    if not client.search_registered_models(f"name = {name!r}"):
        client.create_registered_model(name)
    if _version_of(store, run_id) is None:
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        client.create_model_version(name, source, run_id)


def mark_released(store: Store, run_id: str) -> None:
    if version := _version_of(store, run_id):
        store.client.set_registered_model_alias(_model_name(store), ALIAS, version.version)
