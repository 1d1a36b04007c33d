from dataclasses import replace

import numpy as np
import pytest
import torch

from whosthat.config.training import Augmentation, ColourRecipe
from whosthat.data.picture_set import PictureSet
from whosthat.deploy.export import export_run, require_agreement
from whosthat.models.catalogue import COLOUR_MODELS, build_model
from whosthat.models.checkpoint import load_checkpoint
from whosthat.models.dinov2 import Head
from whosthat.records.runs import CHECKPOINT, read_record
from whosthat.training.augment import augment
from whosthat.training.hardware import Hardware
from whosthat.training.job import Job, Refit
from whosthat.training.ridge import LOGIT_SCALE, fit_head
from whosthat.training.run import initial_model, train_run
from whosthat.training.selection import validate
from whosthat.workspace.layout import Workspace

TUNED = {"model": "dinov2", "tune_blocks": 1, "patch_share": 0.5, "lr": 1e-4}


@pytest.fixture
def job(pictured):
    def make(**keys):
        recipe = ColourRecipe(**{"size": 28, "epochs": 2, "batch_size": 8} | keys)
        return Job("run", recipe, PictureSet(pictured[0], 28), {}, Hardware(torch.device("cpu")))

    return make


def train(job, folder, listener=lambda history: None):
    train_run(job, initial_model(job), folder / "run", Workspace(folder), listener)
    return read_record(folder / "run")


@pytest.mark.parametrize("model", [name for name in COLOUR_MODELS if name != "dinov2"])
def test_every_small_model_trains_reloads_and_exports(job, tmp_path, model):
    chosen = job(model=model, augment={"mirror": True, "scale": 0.1})
    record, loaded = train(chosen, tmp_path), export_run(tmp_path / "run", tmp_path / "m.onnx")
    scores = validate(loaded, chosen.dataset, ["unseen"])
    assert scores.items() <= record.history[record.selected_epoch - 1].items()
    assert require_agreement(loaded, tmp_path / "m.onnx", chosen.dataset, 1e-3)["same_top1"] == 1


def test_the_shallow_networks_have_the_studys_layers_and_see_what_they_should():
    count = sum(p.numel() for p in build_model("shallow", 150, 64, colour=True).parameters())
    assert count == (75 + 1) * 64 + (9 * 64 + 1) * 128 + (16 * 16 * 128 + 1) * 150
    red = torch.tensor([1.0, -1, -1]).view(1, 3, 1, 1).expand(1, 3, 8, 8)
    for name, seen in [("", [1, 0, 0]), ("-grey", [0.299]), ("-binary", [0])]:
        model = build_model(f"shallow{name}", 2, 8, colour=True)
        model.layers = torch.nn.Identity()
        assert model(red)[0, :, 0, 0].tolist() == pytest.approx(seen)


def test_a_timm_model_gets_the_scaling_that_it_was_trained_with():
    scaling = build_model("resnet18", 3, 32, colour=True)[0]
    expected = [(1 - 0.485) / 0.229, (1 - 0.456) / 0.224, (1 - 0.406) / 0.225]
    assert scaling(torch.ones(1, 3, 1, 1)).flatten().tolist() == pytest.approx(expected)


def test_tuning_on_stored_activations_scores_as_the_whole_network_does(job, tmp_path):
    chosen = job(**TUNED)
    record, start = train(chosen, tmp_path), initial_model(chosen)
    model, _ = load_checkpoint(tmp_path / "run" / CHECKPOINT)
    selected = record.history[record.selected_epoch - 1]
    for name, score in validate(model, chosen.dataset, ["unseen"]).items():
        assert score == pytest.approx(selected[name], abs=0.01)
    pairs = zip(model.blocks, start.blocks, strict=True)
    moved = [not torch.equal(ours.mlp.fc1.weight, first.mlp.fc1.weight) for ours, first in pairs]
    assert moved == [False] * 11 + [True]
    stored = {file.name for file in tmp_path.glob(".whosthat/activations/*/*/*")}
    assert stored == {"train-clean.float16", "validation-clean.float16"}


def test_a_run_killed_while_encoding_and_while_tuning_ends_as_an_undisturbed_one(job, tmp_path):
    def interrupt(history):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(job(**TUNED), tmp_path / "broken", interrupt)
    (stored,) = tmp_path.glob("broken/.whosthat/activations/*/*/train-clean.float16")
    stored.write_bytes(stored.read_bytes()[: stored.stat().st_size // 2 + 3])
    assert train(job(**TUNED), tmp_path / "broken") == train(job(**TUNED), tmp_path / "whole")


@pytest.mark.parametrize("rows", [10, 40], ids=["few rows", "many rows"])
def test_the_head_is_the_ridge_regression(rows):
    rng, head = np.random.default_rng(0), Head(3)
    head.linear, head.centre, head.spread = torch.nn.Linear(20, 3), *torch.zeros(2, 20)
    features, targets = rng.normal(5, 2, (rows, 20)).astype(np.float32), np.arange(rows) % 3
    fit_head(head, features.__getitem__, np.arange(rows), targets, 0.5)
    x = (features - features.mean(axis=0)) / features.std(axis=0)
    expected = np.linalg.solve(x.T @ x + 0.5 * 20 * np.eye(20), x.T @ np.eye(3)[targets])
    assert head.linear.weight.detach().numpy() / LOGIT_SCALE == pytest.approx(expected.T, abs=1e-3)


def test_a_plateau_lowers_the_rate_then_stops_and_a_refit_follows(job, tmp_path, monkeypatch):
    losses = iter([3, 4, 4, 2, 5, 5, 5, 1])

    def scripted(model, dataset, names):
        copied = {"val/copied-leaked/loss": next(losses), "val/copied-leaked/macro_top1": 1}
        return copied | {"val/unseen/loss": 1, "val/unseen/macro_top1": 0.5}

    monkeypatch.setattr("whosthat.training.trainer.validate", scripted)
    leaky = {"validate_on": ["copied-leaked", "unseen"], "keep": "lowest-copied-loss"}
    chosen = job(model="shallow", epochs=20, lr=0.001, lr_patience=2, patience=3, **leaky)
    record = train(chosen, tmp_path)
    rates = [scores["train/lr"] for scores in record.history]
    assert rates == pytest.approx([1e-3] * 3 + [2e-4] * 3 + [4e-5])
    assert record.selected_epoch == 4
    refit = train(replace(chosen, refit=Refit(rates[:4], 2.5)), tmp_path)
    assert [scores["train/lr"] for scores in refit.history] == rates[:4]
    assert load_checkpoint(tmp_path / "run" / CHECKPOINT)[1].temperature == 2.5


def test_augmentation_moves_all_channels_alike():
    grey = np.random.default_rng(0).integers(0, 256, (6, 16, 16), np.uint8)
    limits, clean = Augmentation(scale=0.2, shear=0.1, mirror=True), np.ones(6, bool)
    colour, plain = (
        augment(pixels, clean, limits, {}, np.random.default_rng(1))
        for pixels in (np.stack([grey] * 3, axis=-1), grey.copy())
    )
    assert np.array_equal(colour, plain.repeat(3, axis=1))
