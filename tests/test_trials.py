"""Trials: their splits, their gate, their tables, and enrolment through a real ONNX file."""

import copy
import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from ruamel.yaml import YAML
from support.photos import photo
from support.project import REPOSITORY, Project, small_params, stages_run
from support.sprites import picture

from whosthat.config.data import TrialSplit
from whosthat.config.params import load_params
from whosthat.config.results import EvaluateSettings
from whosthat.data.dataset import Dataset
from whosthat.data.outline_split import barred, new_species
from whosthat.data.shards import Shards
from whosthat.data.validate import Gate
from whosthat.deploy.enrol import enrol
from whosthat.deploy.export import export_run, write_card
from whosthat.deploy.few_shot import references_and_queries
from whosthat.deploy.predictor import OnnxModel
from whosthat.errors import WhosthatError
from whosthat.evaluation.compare import differences
from whosthat.identify import Identifier
from whosthat.imaging.segment import subject_of
from whosthat.models.inference import Run
from whosthat.records import read_record
from whosthat.vlm.parsing import NameParser

SCOUT = {"model": "scout", "epochs": 1, "steps_per_epoch": 40, "batch_size": 16, "lr": 0.003}
SCOUT |= {"views": 4, "templates": True, "augment": {"mirror": True, "warp": 0.03}}
TRIALS = {
    "splits": {
        "new": {"new_species": 3},
        "drawn": {"test_styles": ["dream-world"]},
    },
    "train": {"few": SCOUT | {"split": "new"}, "style": {"model": "matcher", "split": "drawn"}},
    "enrol": {"few": {"strengths": [0.5, 1], "known": "validation"}},
    "tables": {
        "both": {"kind": "tests", "runs": ["template", "few"]},
        "ladder": {"kind": "validation", "runs": ["swift", "few"]},
        "near": {"kind": "overlap", "runs": ["template", "style"]},
        "gain": {"kind": "differences", "pairs": [{"runs": ["swift"], "against": ["template"]}]},
    },
}


@pytest.fixture(scope="session")
def tried(once, finished):
    def run(folder):
        project = finished.copy(folder / "project")
        with project.editing_params() as params:
            params["trials"] = TRIALS
        (folder / "run.log").write_text(project.use_own_code().run("whosthat", "run"))
        export_run(
            Run.load(project.workspace, project.workspace.trials().run("few")), folder / "few.onnx"
        )
        write_card(folder / "few.onnx", {"sure_above": [0.5] * 9})

    return Project(once("tried", run) / "project")


def split_of(project, name):
    return Dataset(project.workspace.on_split(name))


def table(project, name):
    return pd.read_csv(project / f"results/trials/{name}.csv")


def test_trials_rerun_only_the_report_and_reach_mlflow(tried):
    ran = stages_run((tried.root.parent / "run.log").read_text())
    assert len(ran) == 13
    assert {stage for stage in ran if not stage.startswith("trials-")} == {"report"}
    page = (tried / "results/report.html").read_text()
    assert 'href="#trials"' in page
    assert all(f"<h3>{name}</h3>" in page for name in [*TRIALS["tables"], "enrol/few"])
    (run,) = tried.runs("few")
    assert run.data.params["split"] == "new"
    assert "test/withheld-clean/macro_top1" in run.data.metrics


def test_a_left_out_style_only_tests(tried):
    dataset = split_of(tried, "drawn")
    images, is_drawn = dataset.images, dataset.images["id"].str.contains("dream-world")
    assert set(images.loc[is_drawn, "split"]) <= {"test", "unused"}
    assert is_drawn[images["parent_split"] == "test"].all()
    assert (images.query("parent_split == 'test'")["nearest_iou"] < 0.9).all()
    assert len(dataset.sets("test")["withheld-clean"]) > 6
    assert len(dataset.sets("validation")["withheld-clean"]) > 0


def test_new_species_are_no_classes_and_are_asked_from_other_groups(tried):
    dataset = split_of(tried, "new")
    images, files = dataset.images, Shards(tried.workspace.data("raw")).manifest
    references, queries = references_and_queries(dataset, files)
    assert (len(dataset.labels), len(references)) == (9, 3)
    assert set(images["split"][~images["label"].isin(dataset.labels)]) == {"unused"}
    assert set(images["label"][queries]) == set(images["label"][references])
    assert not set(images["group"][queries]) & set(images["group"][references])


def test_two_draws_of_new_species_share_none():
    labels = pd.Series(list("abcdefghij"))
    first, second = (new_species(labels, TrialSplit(new_species=4, draw=n), 0) for n in (1, 2))
    assert len({*first, *second}) == 8
    with pytest.raises(WhosthatError, match="must stay below 10"):
        new_species(labels, TrialSplit(new_species=4, draw=3), 0)


@pytest.mark.parametrize("tier", ["clean", "hard"])
def test_the_gate_sees_a_left_out_image_in_training(tried, settings_of, tier):
    dataset = copy.copy(split_of(tried, "new"))
    left_out = barred(dataset.originals.manifest, TrialSplit(new_species=3), 0)
    gate = Gate(dataset, settings_of.split, barred=left_out)
    assert gate.splits_table()["barred_uses"].sum() == 0
    assert (
        Gate(dataset, settings_of.split).splits_table()["training_images"].min() == 0
    )  # undeclared, it is a fault
    dataset.images = dataset.images.copy()
    row = dataset.images.query("split == 'unused' and tier == @tier").index[0]
    dataset.images.loc[row, "split"] = "train"
    assert gate.splits_table()["barred_uses"].sum() == 1


def test_the_tables_agree_with_the_leaderboard(tried):
    board = pd.read_csv(tried / "results/leaderboard.csv").pivot(
        index="test", columns="run", values="macro_top1"
    )
    gains = table(tried, "gain").set_index("test")["difference"]
    assert gains.to_dict() == pytest.approx(
        (board["swift"] - board["template"]).to_dict(), abs=1e-4
    )
    assert table(tried, "both")["run"].unique().tolist() == ["template", "few", "few/network"]
    ladder = table(tried, "ladder").set_index("run")
    assert ladder.index.tolist() == ["swift", "few/one-view", "few/network", "few"]
    recorded = read_record(tried.workspace.trials().run("few")).validation
    assert ladder.loc["few", list(recorded)].to_dict() == pytest.approx(recorded, abs=1e-4)
    assert ladder.at["few", "familiar-nightmare"] > ladder.at["few/network", "familiar-nightmare"]
    assert table(tried, "near")["close_images"].tolist() == [0, 0]


def test_a_paired_interval_ignores_what_both_runs_share():
    labels = [f"s{number}" for number in range(40)]
    shared = {"id": labels, "label": labels, "tier": "clean", "split": "test", "side": "test"}
    half = pd.DataFrame(shared | {"far": False, "guess_1": labels[:20] + ["x"] * 20})
    settings = EvaluateSettings(resamples=200, seed=0)
    same = differences({"a": half}, {"b": half}, settings)
    assert same[["difference", "ci_low", "ci_high"]].to_numpy().tolist() == [[0, 0, 0]]
    seeds = differences({"a": half, "c": half.assign(guess_1=labels)}, {"b": half}, settings).iloc[
        0
    ]
    assert 0 == seeds["ci_low"] < seeds["difference"] == 0.25 < seeds["ci_high"]  # one seed ties
    with pytest.raises(WhosthatError, match="same tests"):
        differences({"a": half}, {"b": half[1:]}, settings)


def test_new_species_are_found_only_once_enrolled(tried):
    rows = table(tried, "enrol/few").query("test == 'new-species'").set_index("strength")
    assert rows["among"].tolist() == [12, 12]
    assert rows.at[1, "macro_top1"] == rows.at[1, "change"] > 0.3


def test_enrol_adds_a_species_and_leaves_the_others_logits_alone(tried, tmp_path):
    model, before = tried.root.parent / "few.onnx", (tried.root.parent / "few.onnx").read_bytes()
    picture(77, 1).save(tmp_path / "one.png")
    on_white = Image.alpha_composite(Image.new("RGBA", (64, 64), "white"), picture(78, 1))
    (tmp_path / "two").mkdir()
    on_white.convert("RGB").save(tmp_path / "two/a.JPG", quality=95)
    picture(78, 2).save(tmp_path / "two/b.webp")
    output = Project(tmp_path).run("whosthat", "enrol", "mr mime", "one.png", "--model", str(model))
    assert "--model few-mrmime.onnx" in output
    enrol(
        "ミュウ =1", [tmp_path / "two"], str(tmp_path / "few-mrmime.onnx"), tmp_path / "both.onnx"
    )

    identifier = Identifier(tmp_path / "both.onnx")
    best = [identifier.identify(tmp_path / name).guesses[0] for name in ("one.png", "two/a.JPG")]
    assert [(guess.label, guess.number) for guess in best] == [
        ("Mr. Mime", 122),
        ("ミュウ =1", None),
    ]
    session = onnxruntime.InferenceSession(tmp_path / "both.onnx")
    inputs = split_of(tried, "new").inputs(np.arange(5))
    (logits,) = session.run(None, {"pixels": inputs})
    assert session.get_outputs()[0].shape[1] == logits.shape[1] == 11
    assert np.allclose(logits[:, :9], OnnxModel(model).logits(inputs), atol=1e-4)
    card = json.loads(session.get_modelmeta().custom_metadata_map["whosthat"])
    assert (card["enrolled"], len(card["sure_above"])) == (["Mr. Mime", "ミュウ =1"], 11)
    assert model.read_bytes() == before
    NameParser(["ミュウ", *card["labels"]])  # as the quiz does


@pytest.mark.parametrize(
    ("typed", "number"), [("farfetch'd", 83), ("FLABEBE", 669), ("Nidoran-f", 29)]
)
def test_a_species_is_found_however_it_is_typed(tried, tmp_path, typed, number):
    picture(77, 1).save(tmp_path / "a.png")
    enrol(typed, [tmp_path / "a.png"], str(tried.root.parent / "few.onnx"), tmp_path / "a.onnx")
    assert OnnxModel(tmp_path / "a.onnx").metadata["numbers"][-1] == number
    with pytest.raises(WhosthatError, match="already knows"):
        enrol(typed, [tmp_path / "a.png"], str(tmp_path / "a.onnx"), tmp_path / "b.onnx")


def test_a_caption_is_no_part_of_the_subject():
    page = Image.new("RGBA", (300, 300), "white")
    shape = picture(77, 1).resize((200, 200)).getchannel("A")
    page.paste(photo(0).resize((200, 200)).point(lambda level: level // 2), (50, 0), shape)
    ImageDraw.Draw(page).text((30, 240), "Who's that?", "black", font_size=44)
    assert subject_of(page).getbbox()[3] < 205


def test_enrol_names_what_is_wrong_and_writes_nothing(tried, tmp_path):
    model, good, out = tmp_path / "few.onnx", tmp_path / "good.png", tmp_path / "out.onnx"
    shutil.copy(tried.root.parent / "few.onnx", model)
    picture(77, 1).save(good)
    scene = Image.fromarray(
        np.random.default_rng(0).integers(200, size=(96, 96, 3), dtype=np.uint8)
    )
    scene.save(tmp_path / "photo.jpg")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:80])
    known = OnnxModel(model).metadata["labels"][0]
    window = Image.new("RGBA", (100, 100))
    window.paste(scene, (2, 2))
    window.save(tmp_path / "window.png")
    cases = {
        "one subject": ("New", [tmp_path / "window.png"], model, out),
        "already knows": (known.upper(), [good], model, out),
        "give the name first": (str(good), [good], model, out),
        "cannot enrol .*cut.png": ("New", [good, tmp_path / "cut.png"], model, out),
        "plain background": ("New", [tmp_path / "photo.jpg"], model, out),
        "exists": ("New", [good], model, model),
        "cannot take new species": ("New", [good], tried / "models/benchmark/swift.onnx", out),
    }
    for message, (name, images, source, target) in cases.items():
        with pytest.raises(WhosthatError, match=message):
            enrol(name, images, str(source), target)
    assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": {"few": SCOUT | {"split": "gone"}}}, "`gone` is not one of"),
        ({"train": {"swift": SCOUT | {"split": "new"}}}, "has a run of that name"),
        ({"enrol": {"style": {}}}, "new_species"),
        ({"enrol": {"few": {"strengths": [1, 2]}}}, "needs `known: validation`"),
        ({"tables": {"t": {"kind": "differences", "runs": ["few"]}}}, "needs `pairs`"),
        ({"train": {"few": SCOUT | {"split": "new", "model": "cnn"}}}, "`scout` models alone"),
    ],
)
def test_trials_that_do_not_fit_together_are_refused(package, tmp_path, change, message):
    YAML().dump(small_params(package) | {"trials": TRIALS | change}, tmp_path / "params.yaml")
    with pytest.raises(WhosthatError, match=message):
        load_params(tmp_path / "params.yaml")


def test_the_study_keeps_the_default_tiers_and_split():
    default, study = (
        load_params(REPOSITORY / folder / "params.yaml")
        for folder in (".", "pipelines/silhouettes")
    )
    assert (study.tiers, study.split) == (default.tiers, default.split)
