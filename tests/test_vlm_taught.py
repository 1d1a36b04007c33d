"""A contrastive model beside a generative one that is taught names, both tiny."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from support.sprites import svg
from typer.testing import CliRunner

from whosthat.cli import app
from whosthat.config.params import load_params
from whosthat.errors import WhosthatError
from whosthat.storage import Bundle
from whosthat.vlm import teaching
from whosthat.vlm.features import load_model
from whosthat.vlm.gallery import Gallery


@pytest.fixture
def figures(taught):
    return json.loads((taught / "results/vlm.json").read_text())


def command(project, monkeypatch, *arguments):
    monkeypatch.chdir(project.root)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_dvc_knows_the_stages(taught):
    graph = taught.run("dvc", "dag", "--dot")
    for first, second in [("teach@taught", "circuit@taught"), ("study@untaught", "summary")]:
        assert f'"vlm-{first}" -> "vlm-{second}"' in graph


def test_a_contrastive_model_answers_with_its_nearest_caption(taught, figures):
    params = load_params(taught.workspace.params).vlm
    model, gallery = (
        load_model(taught.workspace, params.model),
        Gallery(taught.workspace, params.gallery),
    )
    pictures, species = gallery.pixels("high", gallery.names[:3], 64), model._species
    greedy = params.naming.model_copy(update={"temperature": 0, "samples": 1})
    best = model.weigh_names(pictures, species).argmax(axis=1)
    assert model.answer(pictures, list("abc"), greedy)[:, 0].tolist() == [
        species[row] for row in best
    ]
    assert set(figures["naming"]["accuracy"]) == {"high", "low", "silhouette"}
    assert figures["steering"] is None and "dinov2" in figures["confusion_rank"]["likelihood"]


def test_lookalike_takes_the_onnx_file_and_no_torch(taught, tmp_path):
    (tmp_path / "a.svg").write_bytes(svg(4))
    code = "import sys; sys.modules |= dict.fromkeys(['torch', 'pandas', 'onnx'])\n"
    code += "from whosthat.cli import main; main()"
    output = taught.run(sys.executable, "-c", code, "lookalike", tmp_path / "a.svg", "--json")
    first = json.loads(output)["lookalikes"][0]
    assert first["label"] == "Charmander" and first["similarity"] > 0.95


def test_teaching_gives_names_to_the_taught_species_alone(taught, figures):
    exposure = pd.read_csv(taught / "results/vlm/taught_exposure.csv").set_index("exposure")
    assert exposure["species"].to_dict() == {0: 2, 1: 5, 2: 5} and exposure.at[0, "named"] == 0
    history = Bundle(taught / "data/vlm/adapters/taught").facts["history"]
    assert history[-1]["train/loss"] < history[0]["train/loss"] / 2
    assert figures["untaught"]["naming_accuracy"] == 0
    assert {"confusion_rank", "confusion_pairs", "steering"} < figures["taught"].keys()
    (run,) = (run for run in taught.runs("vlm-teach") if run.data.params["steps"] == "300")
    assert len(taught.mlflow().get_metric_history(run.info.run_id, "train/loss")) == 3
    assert "weights.npy" in [file.path for file in taught.mlflow().list_artifacts(run.info.run_id)]


def test_a_killed_teaching_ends_with_the_same_adapter(taught, tmp_path, monkeypatch):
    project, loss, steps = taught.copy(tmp_path / "project"), teaching.Teacher._loss, []
    shutil.rmtree(project / ".whosthat/training")

    def dying(self, step):
        steps.append(step)
        if len(steps) == 230:
            raise KeyboardInterrupt
        return loss(self, step)

    monkeypatch.setattr(teaching.Teacher, "_loss", dying)
    job = project.workspace, load_params(project.workspace.params).vlm, "taught"
    with pytest.raises(KeyboardInterrupt):
        teaching.teach(*job)
    teaching.teach(*job)
    first, second = (
        Bundle(p / "data/vlm/adapters/taught").array("weights") for p in (taught, project)
    )
    assert np.array_equal(first, second) and len(steps) == 330


def test_the_circuit_is_tested_on_other_species_and_reported(taught, figures):
    circuit = figures["circuit"]
    assert not {*np.ravel(circuit["choosing"])} & {*np.ravel(circuit["testing"])}
    whole = pd.read_csv(taught / "results/vlm/circuit_faithfulness.csv").iloc[-1]
    assert whole.tolist() == pytest.approx([1, 1, 1, 1], abs=1e-3)
    gaps = {k: row["first"] - row["second"] for k, row in circuit["logit_differences"].items()}
    assert gaps["taught"] > abs(gaps["untaught"])
    page = (taught / "results/report.html").read_text()
    assert "no evidence about Qwen" in page and "A known answer" in page
    assert all(f'href="{link}"' in page for link in ("colour/report.html", "#vlm", "#taught"))


def test_trace_and_steer_take_the_taught_model(taught, tmp_path, monkeypatch):
    (image := tmp_path / "<a>.svg").write_bytes(svg(4))
    for _ in range(2):  # it replaces its own page
        assert "traced against" in command(
            taught, monkeypatch, "trace", image, "--page", tmp_path / "t.html"
        )
    page = (tmp_path / "t.html").read_text()
    assert page.count("data:image/") == 5 and "&lt;a&gt;.svg" in page
    assert "Toward Squirtle" in command(taught, monkeypatch, "steer", "7", "Hi", "--tokens", 2)
    project = taught.copy(tmp_path / "project")
    shutil.rmtree(project / "data/vlm/studies")
    with pytest.raises(WhosthatError, match="`whosthat run vlm` makes one"):
        command(project, monkeypatch, "steer", "7", "Hi")
