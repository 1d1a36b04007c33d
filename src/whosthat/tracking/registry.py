"""Released models in MLflow's model registry."""

import tempfile
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from whosthat.tracking.store import ALIAS, Store


def _version_of(store: Store, task: str, run_id: str, sha256: str) -> ModelVersion | None:
    versions = store.client.search_model_versions(
        f"name = {store.model_name(task)!r} AND run_id = '{run_id}'"
    )
    return next((version for version in versions if version.tags.get("sha256") == sha256), None)


def register(store: Store, task: str, run_id: str, onnx_file: Path, sha256: str) -> None:
    import mlflow.onnx
    import onnx

    client, name, artifact = store.client, store.model_name(task), f"model-{sha256[:8]}"
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        mlflow.onnx.save_model(
            onnx.load(onnx_file),
            str(model),
            pip_requirements=["onnx", "onnxruntime"],
            onnx_execution_providers=["CPUExecutionProvider"],
            save_as_external_data=False,
        )
        client.log_artifacts(run_id, str(model), artifact)
    if store.registered_model(task) is None:
        client.create_registered_model(name, store.owner)
    if _version_of(store, task, run_id, sha256) is None:
        source = f"{client.get_run(run_id).info.artifact_uri}/{artifact}"
        client.create_model_version(name, source, run_id, tags={"sha256": sha256})


def mark_released(store: Store, task: str, run_id: str, sha256: str) -> None:
    if version := _version_of(store, task, run_id, sha256):
        store.client.set_registered_model_alias(store.model_name(task), ALIAS, version.version)
