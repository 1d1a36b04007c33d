"""The commands of each page, as a reader would type them, on small generated images."""

import shutil

import pytest
from huggingface_hub.constants import HF_HOME
from ruamel.yaml import YAML
from support.manual import follow
from support.photos import class_folders, photo, save
from support.project import REPOSITORY, Project
from support.sprites import picture

from whosthat.records import read_record

pytestmark = pytest.mark.long


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", HF_HOME)  # the weights stay where they are
    home = tmp_path / "home"
    class_folders(home / "birds", {"red": "robin", "blue": "jay"}, 10)
    save(photo(77), home / "march/robin/new.jpg")
    for folder in ("screenshots", "drawings", "labelled-pictures/Charmander"):
        save(picture(4, 0), home / folder / "a.png")
    return home


def with_pictures(project):
    shutil.copytree(REPOSITORY / "docs", project / "docs", dirs_exist_ok=True)
    for number, name in enumerate(["shadow.png", "drawing.png", "pecharunt.png"], start=4):
        save(picture(number, 0), project / name)
    for seed, name in enumerate(["cat-1.jpg", "cat-2.jpg", "photo.heic"]):
        save(photo(seed), project / name)
    return project


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", "cat-1.jpg: "),
        ("docs/identify.md", "shadow.png: Charmander"),
        ("docs/deploying.md", '"predictions": [{"label": "Charmander"'),
        ("docs/vlm.md", "traced against"),
    ],
)
def test_the_pages_on_a_finished_pipeline(page, printed, probed, home, tmp_path):
    assert printed in follow(page, with_pictures(probed.copy(tmp_path / "project")), home)


def test_the_page_on_sharing(project, home):
    assert "files pushed" in follow("docs/sharing.md", project, home)


def test_the_pages_on_own_images_and_the_audit(home):
    assert "new.jpg" in follow("docs/own-images.md", Project(home), home)
    assert (home / "photos-v2/robin/new.jpg").exists()
    follow("docs/audit.md", Project(home), home)
    assert "whosthat audit" in (home / "bird-model/exclude.txt").read_text()


def test_the_page_on_experiments_releases_the_choice_of_its_sweep(project, home):
    with project.editing_params() as params:
        params["colour"] = YAML(typ="safe").load(REPOSITORY / "params.yaml")["colour"]
        params["colour"]["train"]["siglip2"] |= {"size": 32, "names": ["{}"]}
    project.write_definition()
    follow("docs/experiments.md", project, home)
    assert read_record(project / "models/colour/refit").recipe.ridge == 3
    run = project.mlflow().get_run(project.released("whosthat-colour").run_id)
    assert run.data.tags["dvc.exp"] == "ridge-2"
