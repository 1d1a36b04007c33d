"""`whosthat init` and `dvc repro` on a folder of generated pictures, with the real DINOv2."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image, ImageOps
from support.finished import CLASSES, IMAGES, start
from support.photos import class_folders, save, state_of
from support.project import REPOSITORY, Project, stages_run

from whosthat.config.params import load_params
from whosthat.data.dataset import Dataset
from whosthat.pipeline import project as starting


def sides_in(project):
    return Dataset(project.workspace.colour(False)).images.set_index("id")["split"].to_dict()


def test_the_project_names_no_pokemon_and_no_absolute_path(own):
    for name in [*own.run("git", "ls-files").split(), "results/report.html"]:
        text = re.sub(r'"data:image[^"]*"', "", (own / name).read_text())
        assert not re.search(r"pok[eé]|species|silhouette", text, re.IGNORECASE), name
        assert str(own.root.parent) not in text
        assert str(REPOSITORY) not in text


def test_small_classes_and_bad_files_are_named(own):
    log = (own.root.parent / "run.log").read_text()
    assert "Too small to split three ways: lonely." in log
    assert re.search(
        r"scores 100.0% macro top-1 \(\d+.*\nThe test is tiny.*\nReport: results/", log
    )
    assert re.search(r"007/cut.jpg,.*truncated", (own / "results/left_out.csv").read_text())


def test_the_model_works_with_onnx_runtime_alone_and_gives_the_recorded_guesses(own):
    session = onnxruntime.InferenceSession((own / "models/colour.onnx").read_bytes())
    card = json.loads(session.get_modelmeta().custom_metadata_map["whosthat"])
    scaling = card["preprocessing"]
    assert (card["labels"], card["trained_on_tests"]) == (
        sorted([*CLASSES.values(), "lonely"]),
        False,
    )
    recorded = pd.read_parquet(own / "results/predictions/dinov2.parquet").query("not leaked")
    pictures = [Image.open(own.root.parent / IMAGES / name) for name in recorded["id"]]
    pixels = np.stack([picture.resize([scaling["size"]] * 2) for picture in pictures])
    inputs = (pixels.transpose(0, 3, 1, 2) - scaling["mean"]) / scaling["std"]
    (logits,) = session.run(None, {"pixels": inputs.astype(np.float32)})
    odds = np.exp(logits / card["temperature"])
    assert [card["labels"][best] for best in logits.argmax(axis=1)] == recorded["label"].tolist()
    assert odds.max(axis=1) / odds.sum(axis=1) == pytest.approx(recorded["probability"], abs=1e-3)


def test_names_stay_text(own):
    page = (own / "results/report.html").read_text()
    assert "<td>&lt;b&gt;crème $x_$</td>" in page
    assert "<td>=1+1</td>" in page
    assert "<td>007</td>" in page
    assert {"'=1+1", "'007"} < set(pd.read_csv(own / "results/classes.csv")["label"])
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )


def test_the_copied_test_is_marked_wherever_it_appears(own):
    for name in ("leaderboard", "averages", "classes", "confusions", "calibration"):
        table = pd.read_csv(own / f"results/{name}.csv")
        marks = set(zip(table["test"], table["leaked"], strict=True))
        assert marks == {("unseen", False), ("copied", True)}
    (run,) = own.runs(experiment="project")
    assert "test/unseen/macro_top1" in run.data.metrics
    (table,) = own.root.glob(f"mlruns/*/{run.info.run_id}/artifacts/scores.csv")
    for names in (
        pd.read_csv(table)["test"],
        json.loads((own / "results/metrics/dinov2.json").read_text()),
    ):
        assert {"copied-leaked" in name for name in names if "copied" in name} == {True}
    assert "copied (leaked)" in (own / "results/report.html").read_text()
    assert own.released("project-colour").run_id


def test_after_a_move_only_changed_code_and_new_images_rerun_stages(own, tmp_path):
    shutil.copytree(own.root.parent, tmp_path / "moved")
    project, images = Project(tmp_path / "moved/project"), tmp_path / "moved" / IMAGES
    shutil.copytree(REPOSITORY / "src", tmp_path / "upgraded")
    with (tmp_path / "upgraded/whosthat/report/colour.html").open("a") as template:
        template.write("<p>New</p>")
    project.env = {"PYTHONPATH": str(tmp_path / "upgraded")}
    assert stages_run(project.run("dvc", "repro")) == {"colour-report"}

    before = sides_in(project)
    (images / "007").rename(tmp_path / "elsewhere")
    (images / "007").symlink_to(tmp_path / "elsewhere")
    (images / "007/dangling").symlink_to("gone")
    class_folders(images, CLASSES, 6, first_seed=50)
    tested = next(name for name, side in before.items() if side == "test")
    save(ImageOps.mirror(Image.open(images / tested)), images / f"{tested}.png")
    project.run("dvc", "repro", "colour-split")
    after = sides_in(project)
    assert all(after[name] == side for name, side in before.items() if "~copied" not in name)
    assert after[f"{tested}.png"] == "test"


def test_a_leak_stops_the_pipeline_until_the_parameter_repairs_it(tmp_path):
    for place, side in enumerate(["train", "val", "test"]):
        class_folders(tmp_path / "in" / side, {"red": "a", "blue": "b"}, 2, 10 * place)
    save(Image.open(tmp_path / "in/train/a/0.jpg").resize((99, 99)), tmp_path / "in/test/a/x.png")
    project = start(tmp_path, "in")
    output = project.fail("dvc", "repro")
    assert "test/a/x.png  =  train/a/0.jpg" in output
    assert "`colour.split.leaks: repair`" in output
    with project.editing_params() as params:
        params["colour"]["split"]["leaks"] = "repair"
    project.run("dvc", "repro", "colour-split")
    sides = sides_in(project)
    assert sides.pop("test/a/x.png") == "train"
    assert all(side.startswith(name.split("/")[0]) for name, side in sides.items())


def test_init_overwrites_nothing_and_never_writes_among_the_images(tmp_path):
    shell = Project(tmp_path)
    class_folders(tmp_path / "in", {"red": "a", "blue": "b"}, 1)
    (tmp_path / "README.md").write_text("mine")
    before = state_of(tmp_path)
    assert "already has README.md" in shell.fail("whosthat", "init", ".", "--images", "in")
    assert "only be read" in shell.fail("whosthat", "init", "in/new", "--images", "in")
    assert "two or more classes" in shell.fail("whosthat", "init", "new", "--images", "in/a")
    assert state_of(tmp_path) == before
    (tmp_path / "mine/data/raw").mkdir(parents=True)
    assert "already has data" in shell.fail("whosthat", "init", "mine")


def test_the_images_may_lie_in_a_folder_called_inputs(tmp_path):
    images = class_folders(tmp_path / "Mes Oiseaux!/inputs", {"red": "a", "blue": "b"}, 2)
    before, project = state_of(images), Project(images.parent)
    project.run("whosthat", "init", ".", "--images", "inputs")
    assert "Kept 4 pictures" in project.run("dvc", "repro", "colour-pictures")
    assert state_of(images) == before
    assert load_params(project.workspace.params).project.name == "mes-oiseaux"


def test_a_second_backbone_is_tried_on_few_pictures_and_on_tiny_ones(tmp_path, monkeypatch):
    def runs(name):
        starting.start_project(tmp_path / name, tmp_path / "in")
        return list(load_params(tmp_path / name / "params.yaml").colour.train)

    images = class_folders(tmp_path / "in", {"red": "a", "blue": "b"}, 2)
    assert runs("few") == ["convnext", "dinov2"]
    monkeypatch.setattr(starting, "FEW_PICTURES", 3)
    assert runs("many") == ["dinov2"]
    for file in images.glob("*/*"):
        Image.open(file).resize((32, 32)).save(file)
    assert runs("tiny") == ["convnext", "dinov2"]
