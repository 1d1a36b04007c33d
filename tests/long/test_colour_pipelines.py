"""The shipped colour parameters at a small size."""

import pandas as pd
import pytest
from ruamel.yaml import YAML
from support.photos import class_folders, photo, save
from support.project import REPOSITORY, Project, stages_run

from whosthat.records import read_record

pytestmark = pytest.mark.long


def test_the_photo_study_runs_from_a_mirror_beside_a_default_that_has_both_tasks(params, tmp_path):
    params["colour"] = YAML(typ="safe").load(REPOSITORY / "params.yaml")["colour"]
    params["colour"]["train"]["siglip2"] |= {"size": 32, "names": ["{}"]}
    project = Project.create(tmp_path / "project", params)
    output = project.run("whosthat", "run")
    assert "models/colour.onnx" in output
    assert "results/colour/report.html" in output
    assert 'href="colour/report.html"' in (project / "results/report.html").read_text()
    for task in ("silhouette", "colour"):
        assert project.mlflow().get_model_version_by_alias(f"whosthat-{task}", "released").run_id
    assert not stages_run(project.run("dvc", "repro"))

    mirror = tmp_path / "mirror"
    class_folders(mirror / "photos/PokemonData", {"red": "Charmander", "blue": "Squirtle"}, 20)
    for number in range(1, 152):
        save(photo(number), mirror / f"sprites/pokemon/other/official-artwork/{number}.png")
    study = YAML(typ="safe").load(REPOSITORY / "pipelines/photos/params.yaml")
    runs = study["colour"]["train"]
    study["colour"]["train"] = {
        "study": runs["study"] | {"size": 28, "epochs": 3, "processes": 2},
        "siglip2": runs["siglip2"] | {"size": 32, "names": ["{}"]},
    }
    (project / "pipelines/photos").mkdir(parents=True)
    YAML().dump(study, project / "pipelines/photos/params.yaml")
    project.env = {"WHOSTHAT_MIRROR": "../mirror"}
    assert "copied-leaked" in project.run("whosthat", "run", "photos")
    board = pd.read_csv(project / "pipelines/photos/results/leaderboard.csv")
    assert board["test"].tolist() == ["unseen", "copied"] * 2
    trained = [
        read_record(project / "pipelines/photos/models/colour/runs" / run)
        for run in board["run"].unique()
    ]
    assert [record.training_images for record in trained] == [30, 28]
