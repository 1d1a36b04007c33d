"""`whosthat identify` and its Python interface, on the small pipeline's released model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from forms import black_on_transparent, saved, screenshot, white_on_black
from PIL import Image
from support.photos import photo
from support.project import Project
from support.sprites import picture, svg

from whosthat.data.dataset import Dataset
from whosthat.deploy.predictor import calibrated
from whosthat.deploy.release import thresholds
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


def test_it_is_sure_only_above_the_threshold_and_never_of_a_blank(finished, tmp_path):
    def with_threshold(value):
        source = finished / "models/silhouette.onnx"
        return Identifier(
            rewritten(source, tmp_path / "m.onnx", lambda c: c.update(sure_above=[value] * 12))
        )

    assert with_threshold(0.01).identify(shadow(1)).sure
    assert not with_threshold(1).identify(shadow(1)).sure
    for colour in ("white", "black", "#c33", (0, 0, 0, 0)):
        assert not with_threshold(0.01).identify(saved(Image.new("RGBA", (80, 60), colour))).sure
    cards = [
        Identifier(finished / f"models/silhouette{s}.onnx").models["silhouette"].card
        for s in ("", "-holdout")
    ]
    assert len({(*card["sure_above"], card["temperature"]) for card in cards}) == 1


def test_wild_logits_give_doubt_and_ordinary_ones_are_left_alone():
    logits = np.array([[4.0, 0, 0], [400, 0, 0]])
    plain, tamed = calibrated(logits, 1, None), calibrated(logits, 1, 2)
    assert np.array_equal(tamed[0], plain[0]) and plain[1, 0] > 0.99 > 0.5 > tamed[1, 0]


def test_the_thresholds_are_the_lowest_that_meet_both_aims():
    def leaning(confidences, toward):
        return np.roll(np.stack([confidences, 1 - confidences, 0 * confidences], axis=1), toward, 1)

    sureness = np.linspace(0.51, 1, 50).round(2)
    own, discs = leaning(sureness, 0), leaning(np.full(50, 0.9), 1)
    assert thresholds(own, 1 * (sureness <= 0.7), discs) == [0.69, 0.9, 0.69]
    assert thresholds(own, 0 * sureness, discs) == [0.5, 0.9, 0.5]
    assert thresholds(own, 0 * sureness, discs[:9]) == [0.9] * 3  # too few to trust one bar
    assert thresholds(own, 0 * sureness + 1, discs) == [1] * 3
    assert 0.9 < min(thresholds(own, 1 * (sureness <= 0.9), discs[:0])) < 0.92


def test_the_model_that_knows_most_species_is_taken(finished, tmp_path, monkeypatch):
    source = finished / "models/silhouette.onnx"
    for folder, known in {".": 3, "pipelines/big": 12, "pipelines/small": 6}.items():
        numbers = {"numbers": [1 + place % known for place in range(12)]}
        rewritten(
            source, tmp_path / folder / "models/silhouette.onnx", lambda c, n=numbers: c.update(n)
        )
    monkeypatch.chdir(tmp_path)
    assert Identifier().identify(shadow(1)).model == "pipelines/big/models/silhouette.onnx"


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
