"""`whosthat identify` and its Python interface, on the small pipeline's released model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from forms import black_on_transparent, other_season, saved, screenshot, television, white_on_black
from PIL import Image
from support.photos import photo
from support.project import Project
from support.sprites import picture, svg

from whosthat.config.params import load_params
from whosthat.data.dataset import Dataset
from whosthat.deploy.predictor import OnnxModel, calibrated
from whosthat.deploy.rejection import class_thresholds, fit_rejection, logits_for, shared_threshold
from whosthat.deploy.release import release
from whosthat.errors import WhosthatError
from whosthat.identify import Identifier


def shadow(species, form=black_on_transparent):
    alpha = picture(species, 0).getchannel("A").resize((256, 256))
    return form(alpha, np.random.default_rng(0))


def rewritten(source, target, change):
    model = onnx.load(source)
    card = json.loads(model.metadata_props[0].value)
    change(card)
    onnx.helper.set_model_props(model, {"whosthat": json.dumps(card)})
    target.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, target)
    return target


def test_a_batch_is_answered_around_its_bad_files(finished, tmp_path):
    files = {"a é.PNG": shadow(4), "b.jpg": shadow(4)[:200], "sub/c": shadow(7, white_on_black)}
    files |= {"sub/d.svg": svg(9), "sub/e.png": shadow(2, screenshot), ".DS_Store": b"x"}
    (tmp_path / "sub").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    output = finished.fail("whosthat", "identify", tmp_path, "gone.png", "--json", "--top", "2")
    first, cut, *rest, gone = map(json.loads, output.splitlines())
    assert [line["guesses"][0]["number"] for line in (first, *rest)] == [4, 7, 9, 2]
    assert (first["path"], first["model"]) == (str(tmp_path / "a é.PNG"), "models/silhouette.onnx")
    assert len(first["guesses"]) == 2 and first["guesses"][0]["label"] == "Charmander"
    assert set(cut) == set(gone) == {"path", "error"} and "truncated" in cut["error"]
    text = finished.run("whosthat", "identify", tmp_path / "a é.PNG")
    assert "Charmander" in text and "silhouette model models/silhouette.onnx, 12 species" in text
    assert "`whosthat run silhouettes`" in text


@pytest.mark.parametrize("form", [television, other_season])
def test_the_model_picks_the_figure_among_the_regions_of_a_scene(finished, form):
    identifier = Identifier(finished / "models/silhouette.onnx")
    answers = [identifier.identify(shadow(species, form)) for species in range(1, 13)]
    assert sum(a.guesses[0].number == n for n, a in enumerate(answers, start=1)) >= 11


def test_test_images_get_the_answers_and_probabilities_of_the_leaderboard(finished):
    winner = json.loads((finished / "results/release.json").read_text())["holdout"]["run"]
    recorded = pd.read_parquet(finished / f"results/predictions/{winner}.parquet")
    dataset = Dataset(finished.workspace)
    identifier = Identifier(finished / "models/silhouette-holdout.onnx")
    noisy = recorded[recorded["tier"] != "clean"]
    for row, pixels in zip(
        noisy.itertuples(),
        dataset.pixels(pd.Index(dataset.images["id"]).get_indexer(noisy["id"])),
        strict=True,
    ):
        (guess,) = identifier.identify(saved(Image.fromarray(pixels)), 1).guesses
        assert (guess.label, guess.probability) == (
            row.guess_1,
            pytest.approx(row.probability, abs=2e-3),
        )


def test_it_is_sure_only_above_its_thresholds_and_else_says_why(finished, tmp_path):
    def reason(picture, sure_above, lowest_logit=None):
        limits = {"sure_above": sure_above, "lowest_logit": lowest_logit, "temperature": 1000}
        source = finished / "models/silhouette.onnx"
        model = rewritten(source, tmp_path / "m.onnx", lambda card: card.update(limits))
        answer = Identifier(model).identify(picture)
        assert answer.sure == (answer.as_json()["reason"] is None)
        return answer.reason

    assert reason(shadow(1), [0.01] * 12) is None
    assert reason(shadow(1), [0.999] * 12) == "a sure answer needs 99.9%"
    assert "easily taken for Bulbasaur" in reason(shadow(1), [0.999] + [0.01] * 11)
    assert "resembles no species" in reason(shadow(1), [0.01] * 12, 1000)
    assert "too often wrong" in reason(shadow(1), [1] * 12)
    for colour in ("white", "black", "#c33", (0, 0, 0, 0)):
        assert "blank" in reason(saved(Image.new("RGBA", (80, 60), colour)), [0.01] * 12)


def test_a_noisy_picture_has_a_threshold_of_its_own(finished, tmp_path):
    dataset, limits = Dataset(finished.workspace), {"sure_above": [0.01] * 12, "lowest_logit": None}
    noisy = saved(Image.fromarray(dataset.pixels(dataset.sets("test")["familiar-moderate"])[0]))
    for needed in (0.01, 1):
        card = limits | {"noisy_sure_above": needed}
        source, target = finished / "models/silhouette.onnx", tmp_path / "m.onnx"
        identifier = Identifier(rewritten(source, target, lambda old, new=card: old.update(new)))
        assert identifier.identify(shadow(1)).sure
        assert identifier.identify(noisy).sure == (needed < 1)


def test_each_file_has_thresholds_from_its_own_answers_to_images_that_it_never_saw(finished):
    dataset, settings = Dataset(finished.workspace), load_params(finished.workspace.params).release
    held_out = {
        "": dataset.calibration_rows,
        "-holdout": dataset.sets("validation")["withheld-clean"],
    }
    floors = set()
    for suffix, rows in held_out.items():
        model = OnnxModel(finished / f"models/silhouette{suffix}.onnx", threads=1)
        assert not {*rows} & {*dataset.training_rows([], refit=model.metadata["trained_on_tests"])}
        for key, value in fit_rejection(
            model, dataset, rows, logits_for(model, dataset, rows), settings
        ).items():
            assert model.metadata[key] == pytest.approx(value, abs=1e-3)
        floors.add(model.metadata["lowest_logit"])
    assert len(floors) == 2


def test_wild_logits_give_doubt_and_ordinary_ones_are_left_alone():
    logits = np.array([[4.0, 0, 0], [400, 0, 0]])
    plain, tamed = calibrated(logits, 1, None), calibrated(logits, 1, 2)
    assert np.array_equal(tamed[0], plain[0]) and plain[1, 0] > 0.99 > 0.5 > tamed[1, 0]


def test_the_threshold_is_the_lowest_that_meets_the_aim_and_lookalikes_raise_one_class():
    sureness = np.linspace(0.51, 1, 50).round(2)
    assert shared_threshold(sureness, sureness > 0.7, 0.5, 0.94) == 0.69
    assert shared_threshold(sureness, sureness > 0, 0.8, 0.94) == 0.8
    assert shared_threshold(sureness, sureness < 0, 0.5, 0.94) == 1
    discs = np.array([[0.1, 0.9, 0], [0.2, 0.8, 0], [0.95, 0.05, 0], [0, 0.4, 0.6], [0, 0.4, 0.6]])
    assert class_thresholds(0.7, discs) == [0.7, 0.9, 0.7]


def test_the_model_that_knows_most_species_and_has_seen_most_is_taken(
    finished, tmp_path, monkeypatch
):
    source = finished / "models/silhouette.onnx"
    for folder, known in {".": 3, "pipelines/big": 12, "pipelines/small": 6}.items():
        numbers = {"numbers": [1 + place % known for place in range(12)]}
        rewritten(
            source, tmp_path / folder / "models/silhouette.onnx", lambda c, n=numbers: c.update(n)
        )
    monkeypatch.chdir(tmp_path)
    assert Identifier().identify(shadow(1)).model == "pipelines/big/models/silhouette.onnx"
    taught = tmp_path / "pipelines/taught/models/silhouette.onnx"
    rewritten(source, taught, lambda card: card.update(training_images=10**6))
    assert Identifier().identify(shadow(1)).model == "pipelines/taught/models/silhouette.onnx"


def test_each_picture_chooses_its_model_unless_one_is_named(finished, own, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    for path in (finished / "models/silhouette.onnx", own / "models/colour.onnx"):
        shutil.copy(path, tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    pictures = shadow(1), saved(photo(99, "red"))
    for wanted, kinds in {None: "silhouette colour", "Color": "colour colour"}.items():
        assert [Identifier(wanted).identify(p).kind for p in pictures] == kinds.split()
    assert Identifier("models/silhouette.onnx").identify(pictures[1]).kind == "silhouette"


def test_a_missing_or_foreign_model_is_explained(tmp_path):
    assert "`make repro`" in Project(tmp_path).fail("whosthat", "identify", "a.png")
    (tmp_path / "m.onnx").write_text("no model")
    for name, cause in {"m.onnx": "not an ONNX model", "gone.onnx": "not a file"}.items():
        with pytest.raises(WhosthatError, match=cause):
            Identifier(tmp_path / name)


def test_identify_imports_only_the_base_install_and_other_commands_name_their_extra(finished):
    def without_extras(*arguments):
        blocked = "torch pandas scipy cv2 dvc ruamel uvicorn starlette onnx jinja2 sklearn"
        code = (
            "import sys\nclass Absent:\n  def find_spec(name, *_):\n"
            f"    if name in {blocked.split()}: raise ModuleNotFoundError(name=name)\n"
            "sys.meta_path.insert(0, Absent)\nfrom whosthat.cli import main; main()"
        )
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, cwd=finished.root, capture_output=True, text=True)

    assert "cannot be opened" in without_extras("identify", "gone.png").stderr
    for *command, extra in (["run", "pipeline"], ["init", "new", "pipeline"], ["serve", "web"]):
        assert f'pip install ".[{extra}]"' in without_extras(*command).stderr


@pytest.mark.parametrize("version", [1, 2])
def test_a_format_that_was_never_released_is_refused(finished, tmp_path, version):
    source = finished / "models/silhouette.onnx"
    path = rewritten(source, tmp_path / "old.onnx", lambda card: card.update(version=version))
    with pytest.raises(WhosthatError, match=f"format {version}, which no release wrote"):
        Identifier(path)


def test_a_scout_is_released_in_8_bits_if_that_loses_little_enough(project):
    params, model = load_params(project.workspace.params), project / "models/silhouette.onnx"
    whole, settings = model.stat().st_size, params.release.model_copy(update={"int8_max_loss": 0.2})
    release(project.workspace, params.model_copy(update={"release": settings}))
    answer = Identifier(model).identify(shadow(4))
    assert model.stat().st_size < whole / 2
    assert answer.guesses[0].label == "Charmander" and answer.margin is not None
