"""Projects that release 0.4.1 made, with its own code from this repository's history."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import torch
from support.photos import HUES, class_folders
from support.project import REPOSITORY, Project, stages_run
from support.sprites import svg

from whosthat.config.params import load_params
from whosthat.data.dataset import Dataset
from whosthat.evaluation.evaluate import predict_tests
from whosthat.models.inference import Run
from whosthat.records import read_predictions

pytestmark = pytest.mark.long
RELEASE = "4f50396"
OLD = sys.executable, "-c", "from whosthat.cli import main; main()"


@pytest.fixture(scope="module")
def old_code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return {"PYTHONPATH": str(folder / "src")}


def started(folder, old_code, *options):
    shell, project = Project(folder.parent), Project(folder)
    shell.env = project.env = old_code
    shell.run(*OLD, "init", folder.name, *options)
    return project


def opened(workspace, names):
    """Each run's weights. Its record, checkpoint and shards must give its recorded predictions."""
    weights = {}
    for name in names:
        run = Run.load(workspace, workspace.run(name))
        found = predict_tests(run.model, run.dataset, run.card)[""]
        recorded = read_predictions(workspace, name)[list(found)]
        pd.testing.assert_frame_equal(found.reset_index(drop=True), recorded, atol=1e-4)
        weights[name] = run.model.state_dict()
    return weights


def upgraded(project, workspace, names):
    images, weights = Dataset(workspace).images, opened(workspace, names)
    old_runs = {run.info.run_id for run in project.runs()}
    assert f"{len(old_runs)} runs" in project.run("whosthat", "sync")
    assert {run.info.run_id for run in project.runs()} == old_runs

    assert "Now run `dvc repro`" in project.run("whosthat", "upgrade")
    assert "up to date" in project.run("whosthat", "upgrade")
    project.run("dvc", "repro")
    pd.testing.assert_frame_equal(Dataset(workspace).images, images)
    for name, now in opened(workspace, names).items():
        assert all(torch.equal(tensor, weights[name][key]) for key, tensor in now.items()), name
    assert old_runs < {run.info.run_id for run in project.runs()}
    assert not stages_run(project.run("dvc", "repro"))
    assert "inputs" not in (project / "dvc.yaml").read_text()


def test_a_project_on_a_users_images(old_code, tmp_path):
    images = class_folders(tmp_path / "in", {hue: hue for hue in HUES}, 12)
    project = started(tmp_path / "birds", old_code, "--images", "in")
    with project.editing_params() as params:
        runs = params["colour"]["train"]
        runs["dinov2"]["size"] = 28
        runs["tuned"] = dict(runs["dinov2"]) | {"tune_blocks": 1}
        runs["resnet"] = {"model": "resnet10t.c3_in1k", "size": 32, "batch_size": 8}
        params["colour"]["split"] |= {"copied": 2, "leaked_tests": ["copied"]}
    project.run("dvc", "repro", "colour-split")
    # A second delivery, so that a new draw would not give the split that is remembered.
    class_folders(images, {hue: hue for hue in HUES}, 6, first_seed=50)
    project.run("dvc", "repro")
    project.env, sides = {}, (project / "results/sides.json").read_bytes()
    (project / "inputs/notes.txt").write_text("mine")
    with (project / "dvc.yaml").open("a") as definition:
        definition.write(
            "  mine:\n    cmd: echo > mine.txt\n    outs: [mine.txt]\n    deps: [README.md]\n"
        )

    answer = json.loads(project.run("whosthat", "identify", images / "red/0.jpg", "--json"))
    assert answer["guesses"][0]["label"] == "red"
    upgraded(project, project.workspace.colour(False), list(runs))
    assert (project / "results/sides.json").read_bytes() == sides
    assert [path.name for path in (project / "inputs").iterdir()] == ["notes.txt"]
    assert (project / "mine.txt").exists()
    assert int(project.released("whosthat-colour").version) == 2


def test_a_pokemon_project(old_code, params, tmp_path):
    project = started(tmp_path / "pokemon", old_code)
    short = {"epochs": 1, "steps_per_epoch": 4, "batch_size": 8}
    params["train"] |= {name: {"model": name, **short} for name in ("cnn", "vit", "resnet10t")}
    # Keys that the old release does not know.
    del params["train"]["scout"]["augment"]["outliers"], params["release"]["sure_above"]
    del params["benchmark"]["images"]
    params["train"]["matcher"] = {"model": "matcher"}
    params["train"]["dinov2"] = {"model": "dinov2", "pretrained": True}
    with project.editing_params() as shipped:
        shipped.update({key: value for key, value in params.items() if key != "project"})
    project.run("dvc", "repro", "evaluate", "release")
    with project.editing_params() as shipped:
        del shipped["colour"], shipped["vlm"]
        shipped["benchmark"]["batches"] = [1]
    project.env = {}
    (tmp_path / "a.svg").write_bytes(svg(4))
    assert "Charmander" in project.run("whosthat", "identify", tmp_path / "a.svg")
    upgraded(project, project.workspace, list(params["train"]))


def test_of_two_projects_on_a_server_the_one_that_holds_the_name_keeps_it(old_code, tmp_path):
    server, projects = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/shared.db"}, {}
    for seed, name in enumerate(("waste", "insects")):
        class_folders(tmp_path / f"{name}-in", {"red": "a", "blue": "b"}, 8, 10 * seed)
        project = projects[name] = started(tmp_path / name, old_code, "--images", f"{name}-in")
        with project.editing_params() as params:
            del params["colour"]["train"]["dinov2"]
        project.env = old_code | server
        project.run("dvc", "repro", "colour-release")
        project.env = server
    assert "whosthat upgrade" in projects["waste"].fail("dvc", "repro")
    for name, kept in {"waste": "waste", "insects": "whosthat"}.items():
        projects[name].run("whosthat", "upgrade")
        assert load_params(projects[name].workspace.params).project.name == kept
        projects[name].run("whosthat", "sync")
    uri = server["MLFLOW_TRACKING_URI"]
    models = (project.released(f"{name}-colour", uri) for name in ("waste", "whosthat"))
    assert len({model.tags["sha256"] for model in models}) == 2
