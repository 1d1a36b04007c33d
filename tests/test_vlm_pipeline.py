"""The vlm stages with the study's parameters for Qwen, on a tiny model of its architecture."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support.sprites import svg
from typer.testing import CliRunner

from whosthat import hardware
from whosthat.cli import app
from whosthat.errors import WhosthatError
from whosthat.storage import Bundle
from whosthat.tracking.sync import sync
from whosthat.vlm.index import SpeciesIndex


def command(project, monkeypatch, *arguments):
    monkeypatch.chdir(project.root)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_figures_follow_from_what_was_recorded(probed):
    figures = json.loads((probed / "results/vlm.json").read_text())
    answers = Bundle(probed / "data/vlm/naming").table("answers")
    assert (figures["species"], figures["layer"], len(answers)) == (12, 3, 240)
    high = answers[answers["style"] == "high"]
    assert figures["naming_accuracy"] == round((high["guess"] == high["label"]).mean(), 5)
    assert set(figures["confusion_rank"]) == {"sampled-high", "sampled-low", "likelihood"}
    assert not figures["confusion_rank"]["likelihood"]["raw"]["enough"]
    steering = figures["steering"]
    assert not set(steering["targets"]) & set(steering["tuning"])
    assert {"raw-random", "standardised-other", "centred"} < set(steering["conditions"])
    assert steering["conditions"]["none"]["prefilled"]["similarity_shift"] == 0
    page = (probed / "results/report.html").read_text()
    assert "too few to mean anything" in page and "Your pictures, pooled" in page


def test_every_run_sits_the_models_subset_of_the_leaderboard(probed):
    board = pd.read_csv(probed / "results/leaderboard.csv")
    (test,) = set(board.loc[board["model"] == "vlm", "test"])
    subset = board[board["test"] == test].set_index("run")
    assert sorted(subset.index) == ["scout", "swift", "template", "vlm-probe", "vlm-zero-shot"]
    assert set(subset["images"]) == {int(test.rpartition("-")[2])}


def test_dvc_runs_the_model_before_the_leaderboard_and_the_report(probed):
    graph = probed.run("dvc", "dag", "--dot")
    assert '"vlm-silhouettes@vlm-probe" -> "leaderboard"' in graph
    assert '"vlm-own@cat" -> "report"' in graph and '"vlm-summary" -> "report"' in graph


def test_mlflow_is_rebuilt_with_metrics_by_layer_vectors_and_probes(probed, tmp_path):
    project = probed.copy(tmp_path / "pulled")
    (project / "mlflow.db").unlink()
    for folder in ("mlruns", ".whosthat"):
        shutil.rmtree(project / folder)
    assert sync(project.workspace, None) == sync(project.workspace, None) == 5
    (run,), client = project.runs("vlm"), project.mlflow()
    history = client.get_metric_history(run.info.run_id, "by_layer/probe/species")
    layers = pd.read_csv(project / "results/vlm/layers.csv")
    assert {point.step: point.value for point in history} == layers["probe/species"].to_dict()
    assert run.data.params["naming.temperature"] == "0.7" and "retrieval_top1" in run.data.metrics
    for name in ("vectors.standardised.npy", "probe.species.weights.npy"):
        assert np.load(client.download_artifacts(run.info.run_id, name, tmp_path)).shape == (12, 32)


def test_lookalike_finds_a_species_own_picture_and_pools(probed, tmp_path, monkeypatch):
    for name, content in {"a.svg": svg(4), "b.PNG": svg(4), "c.png": b""}.items():
        (tmp_path / name).write_bytes(content)
    outcome = command(probed, monkeypatch, "lookalike", tmp_path, "--json", "--top", 2)
    first, _, bad, pooled = map(json.loads, outcome.stdout.splitlines())
    assert first["lookalikes"][0] == {"label": "Charmander", "number": 4, "similarity": 1}
    assert (pooled["pooled"], pooled["lookalikes"]) == (2, first["lookalikes"])
    assert bad["error"] == "the file is empty" and outcome.exit_code == 1


def test_steer_prints_both_answers(probed, monkeypatch):
    def columns(strength):
        arguments = "squirtle", "[/b]" * 50, "--tokens", 4, "--strength", strength, "--layer", 1
        output = command(probed, monkeypatch, "steer", *arguments).stdout
        assert "Toward Squirtle" in output
        cells = [line.split("│")[1:3] for line in output.split("\n") if "│" in line]
        return [[cell.strip() for cell in column] for column in zip(*cells, strict=True)]

    (plain, unmoved), (_, pushed) = columns(0), columns(50)
    assert plain == unmoved != pushed
    with pytest.raises(WhosthatError, match="Did you mean Squirtle"):
        command(probed, monkeypatch, "steer", "squirtel", "Hi")


def test_without_vectors_the_command_that_makes_them_is_named(finished, monkeypatch):
    with pytest.raises(WhosthatError, match="dvc repro vlm-retrieval"):
        command(finished, monkeypatch, "lookalike", "cat.jpg")


def test_a_study_needs_no_silhouette_settings(probed, tmp_path):
    project = probed.copy(tmp_path / "alone")
    with project.editing_params() as params:
        for key in set(params) - {"fetch", "vlm"}:
            del params[key]
        del params["vlm"]["silhouettes"], params["vlm"]["own"]
    for name in ("data/silhouettes", "data/noise", "data/split", "models/runs"):
        shutil.rmtree(project / name)
    for name in ("report.html", "leaderboard.csv"):
        (project / "results" / name).unlink()
    project.write_definition()
    stages = project.run("dvc", "stage", "list", "--name-only").split()
    others = {stage for stage in stages if not stage.startswith("vlm-")}
    assert others == {"fingerprint", "fetch", "ingest", "report", "register"}
    project.run("dvc", "repro", "--single-item", "fingerprint", "report")
    assert "Which layer knows the species?" in (project / "results/report.html").read_text()
    assert not (project / "data/vlm/vectors/own-cat").exists()


def test_device_cpu_holds_for_the_commands_too(probed, tmp_path, monkeypatch):
    project = probed.copy(tmp_path / "project")
    with project.editing_params() as params:
        params["vlm"]["model"]["device"] = "cpu"
    monkeypatch.setattr(hardware, "_gpu_fault", lambda index: None)  # as if there were a GPU
    assert SpeciesIndex([project.root]).vlm.device.type == "cpu"
