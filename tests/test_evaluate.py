"""`whosthat evaluate`, with the small pipelines' released models."""

import json
import shutil

import pytest
from support.finished import CLASSES, IMAGES
from support.photos import class_folders, state_of
from support.project import Project
from support.sprites import encode, picture, svg

from whosthat.data.dataset import Dataset
from whosthat.errors import WhosthatError
from whosthat.report.evaluate import evaluate_folder, score_folder


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_the_figures_follow_from_the_answers_of_identify(finished, tmp_path):
    def new(species):
        return encode(picture(species, 0).resize((200, 200)), "PNG")

    files = {"CHARMANDER/a.png": new(4), "CHARMANDER/b.png": new(7), "squirtle!/c.svg": svg(7)}
    files |= {"<b>Agumon/d.png": new(9), "CHARMANDER/cut.png": new(4)[:60], "loose.png": new(1)}
    folder, page = write(tmp_path / "set", files), tmp_path / "page.html"
    before = state_of(folder)
    command = "whosthat", "evaluate", folder, "--page", page
    figures = json.loads(finished.run(*command, "--json", stderr=None))
    assert (figures["images"], figures["top1"], figures["macro_top1"]) == (4, 0.5, 0.5)
    assert (figures["unknown_labels"], figures["top1_known"]) == ({"<b>Agumon": 1}, 0.66667)
    assert figures["ci_low"] < 0.2 and figures["ci_high"] > 0.8
    assert {entry["path"] for entry in figures["left_out"]} == {"CHARMANDER/cut.png", "loose.png"}
    assert figures["trained_on"] == ["squirtle!/c.svg"]

    scored = [folder / name for name in list(files)[:4]]
    answers = map(json.loads, finished.run("whosthat", "identify", *scored, "--json").splitlines())
    sure = [answer["sure"] for answer in answers]
    assert figures["sure"] == sum(sure) / 4
    expected = pytest.approx((sure[0] + sure[2]) / sum(sure), abs=1e-4) if any(sure) else None
    assert figures["right_when_sure"] == expected

    text = finished.run(*command)
    assert "Top-1:        50.0%" in text and "files that the model trained on" in text
    html = page.read_text()
    assert html.count('alt="What the model saw"') == 2 and "<b>Agumon" not in html
    assert state_of(folder) == before


def test_only_training_files_are_warned_of(own, tmp_path):
    model = str(own / "models/colour.onnx")
    images = Dataset(own.workspace.colour(False)).images.query("role == 'original'")
    figures = score_folder(own.root.parent / IMAGES, model).figures
    assert sorted(figures["trained_on"]) == sorted(images.query("split == 'train'")["id"])
    fresh = class_folders(tmp_path / "new", CLASSES, 2, first_seed=70)
    figures = score_folder(fresh, model).figures
    assert (figures["top1"], figures["trained_on"], figures["unknown_labels"]) == (1, [], {})


def test_a_model_without_its_data_says_that_it_could_not_look(own, tmp_path):
    shutil.copy(own / "models/colour.onnx", tmp_path)
    class_folders(tmp_path / "in", CLASSES, 1)
    output = Project(tmp_path).run("whosthat", "evaluate", "in", "--model", "colour.onnx")
    assert "its training files were not looked for" in output


def test_a_folder_without_classes_and_a_users_page_are_refused(finished, tmp_path):
    model, folder = str(finished / "models/silhouette.onnx"), write(tmp_path / "in", {"a": svg(1)})
    with pytest.raises(WhosthatError, match="for each class"):
        evaluate_folder(folder, model, tmp_path / "page.html", False)
    (tmp_path / "notes.md").write_text("mine")
    with pytest.raises(WhosthatError, match="no evaluation's page"):
        evaluate_folder(folder, model, tmp_path / "notes.md", False)
