import json
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect
from support.project import flip_byte, kill_tree, stages_run
from support.servers import browser_page, free_port, get, mlflow_server, serving
from support.sprites import svg

from whosthat.records import CHECKPOINT, read_record
from whosthat.tracking import ledger
from whosthat.tracking.store import NameTaken
from whosthat.tracking.sync import sync


def read_until(process, text):
    assert any(text in line for line in process.stdout)


def test_a_run_has_its_parameters_curves_scores_checkpoint_commit_and_digest(finished):
    (run,), record = finished.runs("swift"), read_record(finished.workspace.run("swift"))
    assert run.info.status == "FINISHED"
    assert run.info.run_name.startswith("swift lr=0.004")
    assert run.data.params["data_digest"] == record.data_digest
    assert run.data.params["augment.mirror"] == "true"
    commit = finished.run("git", "rev-parse", "HEAD~1").strip()
    assert run.data.tags["mlflow.source.git.commit"] == commit
    curve = finished.mlflow().get_metric_history(run.info.run_id, "train/loss")
    assert [(p.step, p.value) for p in curve] == [
        (e["epoch"], e["train/loss"]) for e in record.history
    ]
    scores = json.loads((finished / "results/metrics/swift.json").read_text())
    assert run.data.metrics["validation"] == pytest.approx(scores.pop("validation"), abs=1e-5)
    assert run.data.metrics["test/withheld-clean/macro_top1"] == scores["withheld-clean"]
    (output,) = run.outputs.model_outputs
    assert finished.mlflow().get_logged_model(output.model_id).model_type == "swift"
    assert len(run.data.metrics) == 6  # as many as the Compare page shows
    (artifacts,) = finished.root.glob(f"mlruns/*/{run.info.run_id}/artifacts")
    assert pd.read_csv(artifacts / "scores.csv", index_col="test")["macro_top1"].to_dict() == scores
    assert len(pd.read_csv(artifacts / "history.csv")["train/lr"]) == 4
    plots = {path.stem for path in artifacts.glob("plots/*.png")}
    assert plots == {"tests", "loss", "familiar-moderate", "withheld-clean"}
    clean = pd.read_parquet(finished.workspace.predictions("swift")).query("tier == 'clean'")
    worst = clean[clean["guess_1"] != clean["label"]].nlargest(1, "probability")
    assert worst["id"].item() in (artifacts / "mistakes.html").read_text()


def test_a_run_without_epochs_has_a_duration_too(own):
    (run,) = own.runs("dinov2", experiment="project")
    assert run.info.status == "FINISHED" and run.info.end_time > run.info.start_time


def test_the_link_answers_at_once_and_shows_the_best_run_first(project):
    server = project.start("whosthat", "ui", "--port", str(free_port()))
    try:
        link = next(line.split()[1] for line in server.stdout if line.startswith("Open "))
        assert get(link)
        with browser_page() as page:
            page.set_viewport_size({"width": 1920, "height": 900})
            page.goto(link)
            first = page.locator(".ag-row[row-index='0']")
            expect(first.first).to_contain_text(read_record(project / "models/selected").name)
            for column in ("validation", "test/withheld-clean/macro_top1"):
                expect(first.locator(f"[col-id*='{column}']")).to_contain_text(re.compile(r"\d"))
        server.terminate()
        assert server.wait(30) == 0
    finally:
        kill_tree(server)


def test_the_registered_model_loads_and_answers_after_a_move(project):
    project.run("whosthat", "sync")
    version = project.mlflow().get_model_version_by_alias("whosthat-silhouette", "released")
    assert version.source.startswith(project.root.as_uri())
    script = (
        "import mlflow;"
        "model = mlflow.pyfunc.load_model('models:/whosthat-silhouette@released');"
        "print(model.predict(['a.svg'])['label'][0])"
    )
    (project / "a.svg").write_bytes(svg(4))
    assert "Charmander" in project.run("python", "-c", script)


def test_the_ui_serves_checkpoints_after_a_move(finished, tmp_path):
    first = finished.copy(tmp_path / "before")
    first.run("whosthat", "sync")
    moved = first.copy(tmp_path / "après le déménagement")
    shutil.rmtree(first.root)
    port = free_port()
    with serving(moved, port, "whosthat", "ui", "--port", str(port)) as (address, _):
        (run,) = moved.runs("swift", address)
        served = get(f"{address}/get-artifact?path={CHECKPOINT}&run_uuid={run.info.run_id}")
        assert "is in use" in moved.fail("whosthat", "ui", "--port", str(port))
    assert served == (moved.workspace.run("swift") / CHECKPOINT).read_bytes()
    assert not first.root.exists()


def test_reruns_cache_hits_and_racing_syncs_make_no_duplicates(project):
    assert "epoch 1/4" in project.run("dvc", "repro", "--force", "--single-item", "train@swift")
    assert len(project.runs()) == 4

    project = project.copy(project.root.with_name("bare"))
    (project / "mlflow.db").unlink()
    for folder in ("mlruns", ".whosthat", "models/runs/swift"):
        shutil.rmtree(project / folder)
    assert stages_run(project.run("dvc", "repro", "train@swift")) == set()
    racing = [project.start("whosthat", "sync") for _ in range(2)]
    assert all("4 runs" in process.communicate()[0] for process in racing)
    assert [run.info.status for run in project.runs()] == ["FINISHED"] * 4
    assert len(project.mlflow().search_model_versions()) == 1


def test_a_deleted_run_stays_deleted_and_a_deleted_experiment_comes_back(project):
    client, (run,) = project.mlflow(), project.runs("swift")
    client.delete_run(run.info.run_id)
    project.run("whosthat", "sync")
    assert project.runs("swift") == []
    client.delete_experiment(run.info.experiment_id)
    project.run("whosthat", "sync")
    assert len(project.runs()) == 4


def test_a_new_export_of_the_same_run_becomes_the_release(project):
    exporter = project / "src/whosthat/deploy/export.py"
    exporter.write_text(exporter.read_text().replace('"labels":', '"extra": 1, "labels":'))
    assert stages_run(project.run("dvc", "repro", "release")) == {"release"}
    version = project.mlflow().get_model_version_by_alias("whosthat-silhouette", "released")
    (registered,) = project.root.glob(f"mlruns/**/{version.source.rsplit('/', 1)[1]}/model.onnx")
    assert registered.read_bytes() == (project / "models/silhouette.onnx").read_bytes()
    assert int(version.version) == 2


def test_damaged_files_keep_no_other_run_from_mlflow(project):
    digest = read_record(project.workspace.run("swift")).digest
    flip_byte(project / ".whosthat/runs/default" / digest / "record.json")
    (project / "results/scores/template.json").write_text("<<<<<<< HEAD")
    (project / "mlflow.db").unlink()
    assert project.run("whosthat", "sync").count("is left out of MLflow") == 2
    assert "4 runs" in project.run("whosthat", "sync")
    assert len(project.runs()) == 4


def test_a_temporary_experiment_outlives_its_folder(project):
    command = ["dvc", "exp", "run", "--temp", "--name", "slow", "-S", "train.swift.lr=0.001"]
    project.run(*command, "evaluate@swift")
    (run,) = (run for run in project.runs("swift") if run.data.params["lr"] == "0.001")
    assert run.info.run_name == "swift lr=0.001 slow"
    assert "test/withheld-clean/macro_top1" in run.data.metrics
    assert list((project / "mlruns").glob(f"*/{run.info.run_id}/artifacts/{CHECKPOINT}"))


def test_a_killed_run_is_marked_and_then_resumes_as_the_same_run(project):
    with project.editing_params() as params:
        params["train"]["swift"]["epochs"] = 12
    training = project.start("dvc", "repro", "train@swift")
    read_until(training, "epoch 3/12")
    kill_tree(training)
    (run,) = (run for run in project.runs("swift") if run.info.status == "RUNNING")
    assert len(project.mlflow().get_metric_history(run.info.run_id, "train/loss")) >= 2
    assert not any(project.workspace.run("swift").iterdir())
    project.run("whosthat", "sync")
    assert project.mlflow().get_run(run.info.run_id).info.status == "KILLED"

    output = project.run("dvc", "repro", "train@swift")
    assert "resuming after epoch" in output
    assert "epoch 3/12" not in output
    assert project.mlflow().get_run(run.info.run_id).info.status == "FINISHED"
    curve = project.mlflow().get_metric_history(run.info.run_id, "train/loss")
    assert [point.step for point in curve] == list(range(1, 13))
    assert len(project.runs("swift")) == 2


@pytest.mark.long
def test_training_outlasts_its_server_and_the_next_sync_delivers_the_run(project, tmp_path):
    port, local = free_port(), (project / "mlflow.db").read_bytes()
    with project.editing_params() as params:
        params["train"]["swift"]["epochs"] = 12
    with mlflow_server(project, tmp_path / "server", port) as (address, kill_server):
        project.env = {"MLFLOW_TRACKING_URI": address.replace("//", "//ash:pallet-town@")}
        training = project.start("dvc", "repro", "train@swift")
        read_until(training, "epoch 2/12")
        kill_server()
        output = training.communicate()[0]
    assert training.returncode == 0, output
    output += project.fail("whosthat", "sync")
    assert output.count("No run is lost") == 3  # while training, after it, and from the sync
    assert "pallet-town" not in output

    with mlflow_server(project, tmp_path / "server", port):
        assert [run.info.status for run in project.runs(uri=address)] == ["RUNNING"]
        assert "pallet-town" not in project.run("whosthat", "sync")
        assert [run.info.status for run in project.runs(uri=address)] == ["FINISHED"] * 5
        (run,) = (
            run for run in project.runs("swift", address) if run.data.params["epochs"] == "12"
        )
        assert len(project.mlflow(address).get_metric_history(run.info.run_id, "train/loss")) == 12
    (stored,) = (tmp_path / "server").glob(f"artifacts/*/{run.info.run_id}/*/{CHECKPOINT}")
    assert stored.read_bytes() == (project.workspace.run("swift") / CHECKPOINT).read_bytes()
    assert b"pallet-town" not in (tmp_path / "server/server.db").read_bytes()
    assert (project / "mlflow.db").read_bytes() == local


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--temp"], marks=pytest.mark.long)], ids=["workspace", "temp"]
)
def test_only_a_repro_moves_the_release(project, options):
    with project.editing_params() as params:
        params["train"] = {"template": params["train"]["template"]}
    before = project.released().version
    project.run("dvc", "exp", "run", "--name", "worse", *options, "register")
    sync(project.workspace, None)
    assert project.released().version == before
    assert len(project.mlflow().search_model_versions()) == 2

    project.run("dvc", "exp", "apply", "worse")
    sync(project.workspace, None)
    assert project.released().version == before
    assert "release" not in stages_run(project.run("dvc", "repro", "register"))
    assert project.released().run_id == project.runs("template-refit")[0].info.run_id
    assert "up to date" in project.run("dvc", "status", "--with-deps", "register")


def named(source, folder, name, identifier):
    project = source.copy(folder)
    with project.editing_params() as params:
        params["project"] = {"name": name, "id": identifier}
    return project


def test_projects_on_one_server_keep_their_own_models(finished, tmp_path, monkeypatch):
    """A database stands in for the server: the test above has a real one."""
    monkeypatch.chdir(tmp_path)
    server = f"sqlite:///{tmp_path}/shared.db"
    first = named(finished, tmp_path / "first", "birds", "one")
    second = named(finished, tmp_path / "second", "birds", "two")
    sync(first.workspace, server)
    version = first.released("birds-silhouette", server).version
    for experiment in ("", "team"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment)
        with pytest.raises(NameTaken, match=r"another `project.name`"):
            sync(second.workspace, server)
    second.env = {"MLFLOW_TRACKING_URI": server}
    output = second.fail("dvc", "repro", "--force", "--single-item", "train@swift")
    assert "another project has the name `birds`" in output and "epoch" not in output

    with second.editing_params() as params:
        params["project"]["name"] = "bees"
    sync(second.workspace, server)
    assert len(second.runs(uri=server, experiment="team")) == 4
    assert second.released("bees-silhouette", server).run_id
    assert first.released("birds-silhouette", server).version == version


def test_a_name_without_an_owner_goes_to_the_project_that_released_it(
    finished, own, tmp_path, monkeypatch
):
    """Release 0.4.1 had no ids."""
    monkeypatch.chdir(tmp_path)
    server = f"sqlite:///{tmp_path}/shared.db"
    sync(named(finished, tmp_path / "old", "whosthat", None).workspace, server)
    for identifier in ("two", None):
        with pytest.raises(NameTaken):
            sync(named(own, tmp_path / str(identifier), "whosthat", identifier).workspace, server)
    colleague = finished.clone(tmp_path / "colleague")
    sync(colleague.workspace, server)
    model = colleague.mlflow(server).get_registered_model("whosthat-silhouette")
    assert model.tags == {"whosthat.project": "whosthat"}


def test_an_experiment_holds_back_only_a_model_of_its_own(project):
    project.run("env", "DVC_EXP_BASELINE_REV=0", "python", "-m", "whosthat.stages", "register")
    (project / "mlflow.db").unlink()
    project.run("whosthat", "sync")
    assert project.released().run_id == project.runs("scout-refit")[0].info.run_id


def test_the_ledger_drops_old_weights_and_still_refills_mlflow(project, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_BYTES", 1)
    count = sync(project.workspace, None)
    (kept,) = project.root.glob(".whosthat/runs/*/*/*.safetensors")
    assert kept.with_name("model.onnx").exists()
    (project / "mlflow.db").unlink()
    project.run("whosthat", "sync")
    assert len(project.runs()) == count > 1 and project.released().run_id
