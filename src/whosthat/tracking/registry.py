"""Released models in MLflow's model registry."""

import tempfile
from importlib import metadata
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from whosthat.answers import table_row
from whosthat.fingerprint import PACKAGE
from whosthat.imaging.decode import UnreadableImage
from whosthat.tracking import pyfunc
from whosthat.tracking.store import ALIAS, Store


def _version_of(store: Store, task: str, run_id: str, sha256: str) -> ModelVersion | None:
    versions = store.client.search_model_versions(
        f"name = {store.model_name(task)!r} AND run_id = '{run_id}'"
    )
    return next((version for version in versions if version.tags.get("sha256") == sha256), None)


def _save_model(onnx_file: Path, target: Path) -> None:
    """With the code that turns a file into the model's input, since no index has whosthat."""
    import mlflow.onnx
    import onnx
    from mlflow.models import Model, ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    kinds = {"probability": "double", "sure": "boolean"}
    columns = table_row(UnreadableImage(), pyfunc.TOP)
    answers = [ColSpec(kinds.get(c.partition("_")[0], "string"), c, c == "sure") for c in columns]
    mlflow.onnx.save_model(
        onnx.load(onnx_file),
        str(target),
        signature=ModelSignature(Schema([ColSpec(AnyType())]), Schema([*answers])),
        code_paths=[str(PACKAGE)],
        pip_requirements=[
            *(r for r in metadata.requires("whosthat") or [] if ";" not in r),
            "onnx",
        ],
        onnx_execution_providers=["CPUExecutionProvider"],
        save_as_external_data=False,
    )
    description = Model.load(str(target))
    description.flavors["python_function"]["loader_module"] = pyfunc.__name__
    description.save(str(target / "MLmodel"))


def register(store: Store, task: str, run_id: str, onnx_file: Path, sha256: str) -> None:
    client, name, artifact = store.client, store.model_name(task), f"model-{sha256[:8]}"
    with tempfile.TemporaryDirectory() as folder:
        _save_model(onnx_file, model := Path(folder) / "model")
        client.log_artifacts(run_id, str(model), artifact)
    if store.registered_model(task) is None:
        client.create_registered_model(name, store.owner)
    if _version_of(store, task, run_id, sha256) is None:
        source = f"{client.get_run(run_id).info.artifact_uri}/{artifact}"
        client.create_model_version(name, source, run_id, tags={"sha256": sha256})


def mark_released(store: Store, task: str, run_id: str, sha256: str) -> None:
    if version := _version_of(store, task, run_id, sha256):
        store.client.set_registered_model_alias(store.model_name(task), ALIAS, version.version)
