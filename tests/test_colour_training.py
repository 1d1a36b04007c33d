import numpy as np
import pytest
import torch
from support.models import refit_of, untrained

from whosthat.config.training import OWN_MODELS, Augmentation, ColourRecipe
from whosthat.data.dataset import Dataset
from whosthat.deploy.export import export_run, require_agreement
from whosthat.hardware import Hardware
from whosthat.models.checkpoint import load_checkpoint
from whosthat.models.inference import Run, validate
from whosthat.records import CHECKPOINT, read_record
from whosthat.training.batches import augment
from whosthat.training.loop import Job
from whosthat.training.optim import out_of_patience
from whosthat.training.train import train_run
from whosthat.workspace import Workspace


@pytest.fixture
def job(pictured):
    def make(**keys):
        recipe = ColourRecipe(**{"size": 28, "epochs": 2, "batch_size": 8} | keys)
        return Job("run", recipe, Dataset(pictured[0], 28), {}, Hardware(torch.device("cpu")))

    return make


def train(job, folder, listener=lambda history: None):
    train_run(job, folder / "run", Workspace(folder), listener)
    return read_record(folder / "run")


@pytest.mark.parametrize("model", OWN_MODELS["colour"])
def test_every_small_model_trains_reloads_and_exports(job, pictured, tmp_path, model):
    chosen = job(model=model, augment={"mirror": True, "scale": 0.1})
    record, run = train(chosen, tmp_path), Run.load(pictured[0], tmp_path / "run")
    export_run(run, tmp_path / "m.onnx")
    scores = validate(run.model, chosen.dataset, ["unseen"])
    assert scores.items() <= record.history[record.selected_epoch - 1].items()
    assert require_agreement(run.model, tmp_path / "m.onnx", chosen.dataset, 1e-3)["same_top1"] == 1


def test_the_shallow_networks_have_the_studys_layers_and_see_what_they_should():
    count = sum(p.numel() for p in untrained("shallow", 150, 64, colour=True).parameters())
    assert count == (75 + 1) * 64 + (9 * 64 + 1) * 128 + (16 * 16 * 128 + 1) * 150
    red = torch.tensor([1.0, -1, -1]).view(1, 3, 1, 1).expand(1, 3, 8, 8)
    for name, seen in [("", [1, 0, 0]), ("-grey", [0.299]), ("-binary", [0])]:
        model = untrained(f"shallow{name}", 2, 8, colour=True)
        model.encoder.layers = torch.nn.Identity()
        assert model.encoder(red)[0, :, 0, 0].tolist() == pytest.approx(seen)


def test_a_plateau_lowers_the_rate_then_stops_and_a_refit_follows(job, tmp_path, monkeypatch):
    losses = iter([3, 4, 4, 2, 5, 5, 5, 1])

    def scripted(model, dataset, names):
        copied = {"val/copied-leaked/loss": next(losses), "val/copied-leaked/macro_top1": 1}
        return copied | {"val/unseen/loss": 1, "val/unseen/macro_top1": 0.5}

    monkeypatch.setattr("whosthat.training.loop.validate", scripted)
    leaky = {"validate_on": ["copied-leaked", "unseen"], "keep": "lowest-copied-loss"}
    chosen = job(model="shallow", epochs=20, lr=0.001, lr_patience=2, patience=3, **leaky)
    record = train(chosen, tmp_path)
    rates = [scores["train/lr"] for scores in record.history]
    assert rates == pytest.approx([1e-3] * 3 + [2e-4] * 3 + [4e-5])
    assert record.selected_epoch == 4
    temperature = load_checkpoint(tmp_path / "run" / CHECKPOINT)[1].temperature
    refit = train(refit_of(chosen, tmp_path / "run", rates[:4]), tmp_path)
    assert [scores["train/lr"] for scores in refit.history] == rates[:4]
    assert load_checkpoint(tmp_path / "run" / CHECKPOINT)[1].temperature == temperature != 1


def test_augmentation_moves_all_channels_alike():
    grey = np.random.default_rng(0).integers(0, 256, (6, 16, 16), np.uint8)
    limits, clean = Augmentation(scale=0.2, shear=0.1, mirror=True), np.ones(6, bool)
    colour, plain = (
        augment(pixels, clean, limits, {}, np.random.default_rng(1))
        for pixels in (np.stack([grey] * 3, axis=-1), grey.copy())
    )
    assert np.array_equal(colour, plain.repeat(3, axis=1))


def test_early_epochs_do_not_use_up_patience():
    recipe = ColourRecipe(model="resnet18", epochs=9, early_epochs=3, early_size=32, patience=2)
    history = [{"val/unseen/macro_top1": score} for score in (0.9, 0.8, 0.7, 0.5, 0.6, 0.6, 0.6)]
    stops = [out_of_patience(history[:count], recipe) for count in range(8)]
    assert stops == [False] * 7 + [True]
