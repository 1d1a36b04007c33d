import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.models import refit_of
from support.project import flip_byte

from whosthat.config.training import OWN_MODELS, Augmentation
from whosthat.data.ood import RELEASE_SEED, outlines
from whosthat.deploy.benchmark import compare_runtimes
from whosthat.deploy.export import export_run, require_agreement
from whosthat.deploy.predictor import OnnxModel, calibrated
from whosthat.errors import WhosthatError
from whosthat.hardware import Hardware
from whosthat.imaging.preprocess import to_input
from whosthat.models.checkpoint import load_checkpoint, read_card
from whosthat.models.inference import Run, logits_of, validate
from whosthat.records import CHECKPOINT, read_record
from whosthat.training.batches import Batches, augment
from whosthat.training.distributed import hardware_for
from whosthat.training.loop import Job, Refit, check_learning
from whosthat.training.optim import cosine, selection_score
from whosthat.training.train import resume_path, train_run
from whosthat.workspace import Workspace

CPU = torch.device("cpu")


@pytest.fixture
def job(dataset, settings_of):
    def make(half=None, **changes):
        changes = {"epochs": 3, "steps_per_epoch": 3, "batch_size": 16} | changes
        recipe = settings_of.train["swift"].model_copy(update=changes)
        return Job("run", recipe, dataset, settings_of.noise.tiers, Hardware(CPU, half))

    return make


def train(job, folder, listener=lambda history: None):
    train_run(job, folder, Workspace(folder.with_suffix(".state")), listener)
    return read_record(folder)


def interrupt_after_epoch_two(job, folder):
    def listener(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(job, folder, listener)
    assert not folder.exists()


@pytest.mark.parametrize("model", OWN_MODELS["silhouette"])
def test_every_model_trains_reloads_and_exports(job, prepared, dataset, tmp_path, model):
    record = train(job(model=model, epochs=2), tmp_path / "run")
    loaded, card = load_checkpoint(tmp_path / "run" / CHECKPOINT)
    scores = validate(loaded, dataset, list(record.validation))
    recorded = record.history[record.selected_epoch - 1]
    assert scores == pytest.approx({name: recorded[name] for name in scores}, rel=1e-5)

    export_run(Run.load(prepared.workspace, tmp_path / "run"), tmp_path / "model.onnx")
    assert require_agreement(loaded, tmp_path / "model.onnx", dataset, 1e-3)["same_top1"] == 1
    assert OnnxModel(tmp_path / "model.onnx").metadata["labels"] == card.labels == dataset.labels

    with pytest.raises(WhosthatError, match="disagrees with PyTorch"):
        shifted = torch.nn.Sequential(loaded, torch.nn.Tanh())
        require_agreement(shifted, tmp_path / "model.onnx", dataset, 1e-3)


def test_a_scout_with_templates_is_refitted_and_benchmarked(job, prepared, settings_of, tmp_path):
    workspace, dataset = prepared.copy(tmp_path / "project").workspace, job().dataset
    chosen = job(model="scout", views=2, templates=True)
    record = train(chosen, workspace.run("run"))
    assert record.validation["familiar-moderate"] > 0.9  # nine steps teach the network nothing
    card = read_card(workspace.run("run") / CHECKPOINT)
    train(refit_of(chosen, workspace.run("run")), tmp_path / "refit")
    refit, refit_card = load_checkpoint(tmp_path / "refit" / CHECKPOINT)
    outlines = len(dataset.originals) - len(dataset.calibration_rows)
    assert (refit_card, len(refit.head.matcher.owners)) == (card, outlines)
    release = settings_of.release.model_copy(update={"tolerance": 1e-3})
    strict = settings_of.model_copy(update={"release": release})
    rows, _ = compare_runtimes(workspace, "run", tmp_path, strict, None)
    assert len({row["top1"] for row in rows if row["precision"] == "fp32"}) == 1


@pytest.mark.parametrize(
    ("model", "half"),
    [
        ("swift", None),
        ("vit", None),
        ("vit", torch.bfloat16),
        ("scout", torch.bfloat16),
        ("swift", torch.float16),
    ],
)
def test_a_resumed_run_ends_as_an_undisturbed_one(job, tmp_path, capsys, model, half):
    muon_lr = 0.02 if half else None
    chosen = job(half, model=model, clip_gradients=1.0, batch_size=8, muon_lr=muon_lr)
    interrupt_after_epoch_two(chosen, tmp_path / "broken")
    assert train(chosen, tmp_path / "broken") == train(chosen, tmp_path / "whole")
    assert "resuming after epoch 2" in capsys.readouterr().out


def test_damaged_resume_state_is_not_used(job, tmp_path, capsys):
    interrupt_after_epoch_two(job(), tmp_path / "broken")
    flip_byte(next(tmp_path.rglob("*.resume")), 1_000_000)
    assert train(job(), tmp_path / "broken") == train(job(), tmp_path / "whole")
    assert "resuming" not in capsys.readouterr().out


def test_other_parameters_or_data_have_another_resume_file(job, dataset, tmp_path):
    plain, other_data = job(), copy.copy(dataset)
    other_data.digest = "0"
    tiers = {name: tier.model_copy(update={"occlusions": 0}) for name, tier in plain.tiers.items()}
    others = [job(lr=0.1), job(seed=1), job(epochs=9), replace(plain, dataset=other_data)]
    others += [
        replace(plain, tiers=tiers),
        replace(plain, refit=Refit([0.1] * 3, None, "a", tmp_path)),
        replace(plain, refit=Refit([0.1] * 3, None, "b", tmp_path)),
        job(torch.bfloat16),
    ]
    workspace = Workspace(tmp_path)
    assert resume_path(plain, workspace) == resume_path(job(), workspace)
    assert len({resume_path(other, workspace) for other in [plain, *others]}) == 1 + len(others)


def test_training_never_reads_a_test_image_and_a_refit_no_calibration_image(job, dataset, tmp_path):
    watched, read = copy.copy(dataset), set()
    watched.pixels = lambda rows: read.update(rows.tolist()) or dataset.pixels(rows)
    chosen = replace(job(stored_noise=["hard"], steps_per_epoch=12), dataset=watched)
    train(chosen, tmp_path / "run")
    assert set(dataset.images["split"].iloc[list(read)]) == {"train", "validation"}
    assert set(dataset.images["split"].iloc[chosen.rows]) == {"train"}
    refit = dataset.images.iloc[refit_of(chosen, tmp_path / "run").rows]
    held = dataset.images.iloc[dataset.calibration_rows]
    assert len(held) and set(held["split"]) == {"validation"}
    assert not {*held["group"]} & {*refit["group"]}
    assert set(refit["tier"]) == {"clean", "hard"}
    assert sum(refit["tier"] == "clean") == len(dataset.originals) - len(held)


def test_outliers_teach_a_network_to_favour_no_species(job, tmp_path):
    shapes, confidences = to_input(outlines(100, 48, RELEASE_SEED)), []
    for share in (0, 0.25):
        limits = job().recipe.augment.model_copy(update={"outliers": share, "noise": {}})
        train(job(epochs=1, steps_per_epoch=80, augment=limits), tmp_path / "run")
        logits = logits_of(load_checkpoint(tmp_path / "run" / CHECKPOINT)[0], shapes)
        confidences.append(calibrated(logits, 1, None).max(axis=1).mean())
    assert confidences[1] < 0.7 * confidences[0]


@pytest.mark.parametrize("keep", ["highest-accuracy", "lowest-familiar-loss"])
def test_the_best_epoch_is_kept_even_if_it_is_not_the_last(job, tmp_path, monkeypatch, keep):
    chosen, accuracies, seen = job(keep=keep), iter([0.2, 0.9, 0.5]), []

    def scripted(model, dataset, names):
        seen.append(model.encoder[0].weight.detach().clone())
        accuracy = next(accuracies)
        pairs = [("macro_top1", accuracy), ("loss", 1 - accuracy)]
        return {f"val/{name}/{key}": value for name in names for key, value in pairs}

    monkeypatch.setattr("whosthat.training.loop.validate", scripted)
    record = train(chosen, tmp_path / "run")
    assert record.selected_epoch == 2
    assert selection_score(record.history[1], chosen.recipe) > selection_score(
        record.history[2], chosen.recipe
    )
    assert torch.equal(load_checkpoint(tmp_path / "run" / CHECKPOINT)[0].encoder[0].weight, seen[1])


@pytest.mark.parametrize(("weight", "message"), [(float("nan"), "not finite"), (0, "memorise")])
def test_a_network_that_cannot_learn_is_stopped_before_training(job, dataset, weight, message):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48 * 48, 12))
    model[1].weight.requires_grad_(False).fill_(weight)
    with pytest.raises(WhosthatError, match=message):
        check_learning(model, dataset, job().rows)


def test_a_diverging_run_leaves_nothing(job, tmp_path):
    with pytest.raises(WhosthatError, match="lower `lr`"):
        train(job(lr=1e30), tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_asking_for_a_missing_gpu_is_explained(job):
    with pytest.raises(WhosthatError, match="device: cpu"), hardware_for(job(device="cuda").recipe):
        pass


def test_the_schedule_rises_then_falls():
    assert [cosine(step, 6, 1 / 3) for step in (0, 1, 2, 4)] == pytest.approx([0.5, 1, 1, 0.5])


def test_no_augmentation_changes_nothing_and_mirroring_only_mirrors(dataset):
    pixels, clean, rng = dataset.pixels(np.arange(30)), np.ones(30, bool), np.random.default_rng(0)
    plain = to_input(pixels)
    assert np.array_equal(augment(pixels.copy(), clean, Augmentation(), {}, rng), plain)
    changed = augment(pixels.copy(), clean, Augmentation(mirror=True), {}, rng)
    same = (changed == plain).all(axis=(1, 2, 3))
    assert 5 < same.sum() < 25
    assert np.array_equal(changed[~same], plain[~same, :, :, ::-1])


def test_balanced_batches_show_each_species_equally_often(job, dataset):
    chosen = job(balanced=True, steps_per_epoch=30, batch_size=100)
    rows = chosen.rows[(dataset.targets[chosen.rows] > 0) | (chosen.rows == chosen.rows[0])]
    batches = Batches(dataset, rows, chosen.recipe, chosen.tiers).epoch(1)
    counts = np.bincount(np.concatenate([targets for _, targets in batches]))
    assert counts == pytest.approx([250] * 12, abs=6)
