"""Real backbones of timm and transformers, from a name to ONNX, and the feature cache."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from support.models import refit_of, untrained
from support.project import flip_byte

from whosthat import cache, hub
from whosthat.config.training import ColourRecipe, Recipe
from whosthat.data.dataset import Dataset
from whosthat.deploy.export import export_run, require_agreement
from whosthat.errors import WhosthatError
from whosthat.evaluation.evaluate import predict_tests
from whosthat.hardware import Hardware
from whosthat.models.backbone import Backbone, TimmBackbone
from whosthat.models.checkpoint import load_checkpoint, save_checkpoint
from whosthat.models.classifier import Examples
from whosthat.models.encoding import CachedEncoder
from whosthat.models.inference import Run, validate
from whosthat.models.kernel import GAMMA, PENALTIES, fit_kernel_ridge
from whosthat.models.ridge import LOGIT_SCALE, RidgeHead
from whosthat.records import CHECKPOINT, read_record
from whosthat.training.loop import Job
from whosthat.training.train import backbone_of, initial_model, train_run
from whosthat.workspace import Workspace

CPU = Hardware(torch.device("cpu"))
CONVNEXT, SIGLIP = "timm/convnext_tiny.fb_in22k", "google/siglip2-base-patch16-224"
TUNED = {"model": "dinov2", "size": 28, "tune_blocks": 1, "patch_share": 0.5, "lr": 1e-4}
TUNED |= {"epochs": 2, "batch_size": 8}


@pytest.fixture
def job(pictured):
    def make(**keys):
        (recipe := ColourRecipe(**keys)).check()
        return Job("run", recipe, Dataset(pictured[0], recipe.size), {}, CPU)

    return make


@pytest.fixture
def encoded(monkeypatch):
    """The number of images in each pass through any backbone."""
    passes, forward = [], Backbone.forward
    monkeypatch.setattr(
        Backbone,
        "forward",
        lambda self, images: passes.append(len(images)) or forward(self, images),
    )
    return passes


def train(job, folder, listener=lambda history: None):
    train_run(job, folder / "run", Workspace(folder), listener)
    return read_record(folder / "run")


def require_export(job, workspace, folder):
    record, run = read_record(folder / "run"), Run.load(workspace, folder / "run")
    recorded = record.history[record.selected_epoch - 1]
    for name, score in validate(run.model, job.dataset, job.recipe.validate_on).items():
        assert score == pytest.approx(recorded[name], rel=0.01, abs=0.01)
    export_run(run, folder / "m.onnx")
    assert require_agreement(run.model, folder / "m.onnx", job.dataset, 1e-3)["same_top1"] == 1
    return record


@pytest.mark.parametrize("name", [CONVNEXT, SIGLIP])
def test_a_name_gives_a_frozen_backbone_that_reaches_onnx(job, pictured, tmp_path, name):
    """test_own_images.py takes DINOv2 through the whole pipeline."""
    train(chosen := job(model=name, size=32), tmp_path)
    record = require_export(chosen, pictured[0], tmp_path)
    assert record.recipe.frozen and record.validation["unseen"] == 1


def test_dinov2_takes_silhouettes_to_onnx(prepared, dataset, settings_of, tmp_path):
    chosen = Job("run", Recipe(model="dinov2", size=28), dataset, settings_of.tiers, CPU)
    train(chosen, tmp_path)
    assert require_export(chosen, prepared.workspace, tmp_path).validation["withheld-clean"] > 0.2


def test_a_pretrained_scout_is_tuned_in_part_and_refitted_from_its_weights(
    prepared, dataset, settings_of, tmp_path, monkeypatch
):
    keys = {"prototypes": True, "fixed": ["conv_dw"], "views": 2, "templates": True, "lr": 1e-4}
    keys |= {"epochs": 2, "early_epochs": 1, "early_size": 32, "refit_epochs": 1, "head_lr": 3e-3}
    (recipe := Recipe(model="test_convnext", steps_per_epoch=3, batch_size=8, **keys)).check()
    chosen, sizes, pooled = (
        Job("run", recipe, dataset, settings_of.tiers, CPU),
        [],
        TimmBackbone.pooled,
    )

    def watched(self, inputs):
        sizes.extend([inputs.shape[-1]] * (self.training and len(inputs) == 8))
        return pooled(self, inputs)

    monkeypatch.setattr(TimmBackbone, "pooled", watched)
    assert train(chosen, tmp_path).validation["familiar-moderate"] > 0.9
    refit = train(refit_of(chosen, tmp_path / "run"), tmp_path / "again")
    assert (sizes, len(refit.history)) == ([32] * 3 + [48] * 6, 1)

    start = initial_model(chosen, Workspace(tmp_path))[0].encoder.state_dict()
    run, again = (Run.load(prepared.workspace, f / "run") for f in (tmp_path, tmp_path / "again"))
    tuned, refitted = (each.model.encoder.network.state_dict() for each in (run, again))
    moved = {name for name in start if not torch.equal(start[name], tuned[name])}
    assert any("mlp" in name for name in moved) and not any("conv_dw" in name for name in moved)
    assert refitted["norm.num_batches_tracked"] == tuned["norm.num_batches_tracked"] + 3
    export_run(again, tmp_path / "m.onnx")
    assert require_agreement(again.model, tmp_path / "m.onnx", dataset, 5e-3)["same_top1"] == 1


def test_weights_to_fix_must_exist(job, tmp_path):
    with pytest.raises(WhosthatError, match="no weights have `stme`"):
        train(job(model="test_convnext", size=32, fixed=["stme"]), tmp_path)


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_backbone_with_epochs_is_tuned_whole(job, pictured, tmp_path, library):
    name = "test_convnext"
    if library == "transformers":
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
        config = transformers.SiglipVisionConfig(**sizes, num_hidden_layers=2, image_size=48)
        transformers.SiglipVisionModel(config).save_pretrained(name := str(tmp_path / "tiny"))
        transformers.SiglipImageProcessor().save_pretrained(name)
    chosen = job(model=name, size=32, epochs=2, batch_size=8)
    train(chosen, tmp_path)
    require_export(chosen, pictured[0], tmp_path)
    start, _ = initial_model(chosen, Workspace(tmp_path))
    tuned, _ = load_checkpoint(tmp_path / "run" / CHECKPOINT)
    assert not torch.equal(next(start.encoder.parameters()), next(tuned.encoder.parameters()))


def test_a_backbone_reports_its_size_and_gets_the_scaling_that_it_was_trained_with():
    siglip = backbone_of(ColourRecipe(model=SIGLIP))
    assert (siglip.size, list(siglip.mean)) == (224, [0.5] * 3)
    assert backbone_of(Recipe(model="vit_base_patch14_dinov2", epochs=1), 96).size == 98
    assert backbone_of(ColourRecipe(model=SIGLIP, size=154)).size == 160
    scaled = untrained("resnet18", 3, 32, colour=True).encoder.prepared(torch.ones(1, 3, 32, 32))
    expected = [(1 - 0.485) / 0.229, (1 - 0.456) / 0.224, (1 - 0.406) / 0.225]
    assert scaled[0, :, 0, 0].tolist() == pytest.approx(expected)


def test_a_frozen_backbone_is_never_random():
    assert Recipe(model="dinov2").pretrained
    with pytest.raises(ValueError, match="would stay random"):
        Recipe(model="dinov2", pretrained=False).check()


def test_weights_come_from_the_pinned_commit(job, monkeypatch, tmp_path):
    import timm.models._hub

    asked, download = [], timm.models._hub.hf_hub_download

    def watched(*arguments, **options):
        asked.append(options["revision"])
        return download(*arguments, **options)

    monkeypatch.setattr(timm.models._hub, "hf_hub_download", watched)
    initial_model(job(model="dinov2", size=28), Workspace(tmp_path))
    assert asked == [hub.REVISIONS["timm/vit_small_patch14_dinov2.lvd142m"]]
    assert backbone_of(ColourRecipe(model=CONVNEXT, revision="a" * 40)).revision == "a" * 40


def test_tuning_some_blocks_scores_as_the_whole_network_does(job, tmp_path):
    chosen = job(**TUNED)
    record, (start, _) = train(chosen, tmp_path), initial_model(chosen, Workspace(tmp_path))
    model, _ = load_checkpoint(tmp_path / "run" / CHECKPOINT)
    selected = record.history[record.selected_epoch - 1]
    for name, score in validate(model, chosen.dataset, ["unseen"]).items():
        assert score == pytest.approx(selected[name], abs=0.01)
    pairs = zip(model.encoder.network.blocks, start.encoder.network.blocks, strict=True)
    moved = [not torch.equal(ours.mlp.fc1.weight, first.mlp.fc1.weight) for ours, first in pairs]
    assert moved == [False] * 11 + [True]
    stored = list(tmp_path.glob(".whosthat/features/*/*"))
    assert len(stored) == (chosen.dataset.images["split"] != "test").sum()
    with pytest.raises(WhosthatError, match="`frozen: false` tunes the whole"):
        train(job(model=CONVNEXT, size=32, tune_blocks=1), tmp_path)


def test_a_kill_or_damage_in_the_cache_changes_no_weight(job, tmp_path):
    def interrupt(history):
        if history:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(job(**TUNED), tmp_path / "broken", interrupt)
    flipped, cut, gone, swapped, other, *_ = sorted(tmp_path.glob("broken/.whosthat/features/*/*"))
    flip_byte(flipped, 1001)
    cut.write_bytes(cut.read_bytes()[:999])
    gone.unlink()
    swapped.write_bytes(other.read_bytes())
    assert train(job(**TUNED), tmp_path / "broken") == train(job(**TUNED), tmp_path / "whole")


def test_runs_and_stages_share_features_and_only_a_new_picture_is_encoded(
    job, pictured, tmp_path, encoded
):
    train(job(model="dinov2", size=28), tmp_path)
    run = Run.load(pictured[0], tmp_path / "run")
    with run.predicting(Workspace(tmp_path)) as ready:
        predict_tests(ready.model, ready.dataset, run.card)
    chosen = job(model="dinov2", size=28, ridge=5)
    chosen.dataset._hashes[chosen.rows[0]] = "another picture"
    encoded.clear()
    train(chosen, tmp_path)
    with run.predicting(Workspace(tmp_path)) as ready:
        predict_tests(ready.model, ready.dataset, run.card)
    assert encoded == [2, 8]  # the new model's probe of its width, and one padded batch
    assert list(chosen.dataset._kept) == [chosen.rows[0]]  # no other was decoded


def test_other_weights_have_their_own_entries_and_the_oldest_make_room(tmp_path, monkeypatch):
    images, layers = torch.ones(1, 4), [torch.nn.Linear(4, 2) for _ in range(3)]
    for count, layer in enumerate(layers, start=1):
        assert np.allclose(CachedEncoder(layer, tmp_path)(images.numpy()), layer(images).detach())
        assert len(list(tmp_path.glob("*/*"))) == count
    (tmp_path / "mine").mkdir()
    monkeypatch.setattr(cache, "MOST_BYTES", 1)
    CachedEncoder(layers[0], tmp_path)
    assert len(list(tmp_path.glob("*/*"))) == 1 and (tmp_path / "mine").exists()


@pytest.mark.parametrize("count", [10, 24], ids=["few rows", "many rows"])
def test_the_head_is_the_ridge_regression(pictured, count):
    dataset, head, rows = Dataset(pictured[0], 16), RidgeHead(20, 3), np.arange(count)

    def encode(images):
        return 5 + images[:, 0, 6:10, 5:10].flatten(1)

    head.fit(Examples(dataset, rows, Recipe(model="dinov2", ridge=0.5), {}, encode))
    features = encode(torch.from_numpy(dataset.inputs(rows))).numpy()
    x = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3)
    wanted = np.eye(3)[dataset.targets[rows]]
    expected = np.linalg.solve(x.T @ x + 0.5 * 20 * np.eye(20), x.T @ wanted)
    assert head.linear.weight.detach().numpy() / LOGIT_SCALE == pytest.approx(expected.T, abs=1e-3)


def test_the_kernel_head_is_kernel_ridge_and_noisy_labels_raise_its_penalty():
    rng, targets = np.random.default_rng(0), np.arange(240) % 3
    points = torch.from_numpy(rng.normal(np.eye(3, 40)[targets], 0.12)).float()
    gram, chosen = rbf_kernel(points, gamma=GAMMA), []
    for labels in (targets, np.r_[targets[:159], rng.permutation(targets[159:])]):
        fit = fit_kernel_ridge(points, torch.from_numpy(labels), 3, np.arange(240))
        peers = (
            KernelRidge(p, kernel="precomputed").fit(gram, np.eye(3)[labels]) for p in PENALTIES
        )
        gaps = [np.abs(peer.predict(gram) - gram @ fit.weights.numpy()).max() for peer in peers]
        assert min(gaps) < 0.02 and (fit.out_of_fold.argmax(dim=1).numpy() == targets).mean() > 0.95
        chosen.append(np.argmin(gaps))
    assert chosen[0] < chosen[1]


def test_a_copy_never_vouches_for_its_label():
    rng = np.random.default_rng(0)
    points, labels = (
        torch.from_numpy(rng.normal(size=(60, 9))),
        torch.from_numpy(rng.integers(2, size=60)),
    )
    fit = fit_kernel_ridge(points.repeat(3, 1), labels.repeat(3), 2, np.tile(np.arange(60), 3))
    assert (fit.out_of_fold.argmax(dim=1) == labels.repeat(3)).float().mean() < 0.7


def test_a_frozen_run_stores_its_head_and_notices_other_pretrained_weights(job, tmp_path):
    train(job(model="dinov2", size=28, kernel=True), tmp_path)
    path = tmp_path / "run" / CHECKPOINT
    assert path.stat().st_size < 5e6
    model, card = load_checkpoint(path)
    save_checkpoint(path, model, replace(card, encoder_digest="0"))
    with pytest.raises(WhosthatError, match="other weights of `dinov2`"):
        load_checkpoint(path)


def test_a_model_that_masks_at_random_is_refused(job, tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.ViTMAEConfig(**sizes, num_hidden_layers=1, image_size=128)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    with pytest.raises(WhosthatError, match="other features for the same image"):
        initial_model(job(model=str(tmp_path), size=128), Workspace(tmp_path))
