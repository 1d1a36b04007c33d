"""A contrastive model that knows its classes by name, and enrolment in colour."""

import numpy as np
import pytest
import torch
from forms import saved
from support.photos import HUES, photo

from whosthat.config.training import ColourRecipe
from whosthat.data.dataset import Dataset
from whosthat.deploy.enrol import enrol
from whosthat.deploy.export import export_run, require_agreement
from whosthat.deploy.predictor import OnnxModel
from whosthat.deploy.quantise import quantise
from whosthat.errors import WhosthatError
from whosthat.hardware import Hardware
from whosthat.identify import Identifier
from whosthat.models.classifier import Examples
from whosthat.models.inference import Run
from whosthat.models.names import NEGATIVES, NamesHead
from whosthat.training.loop import Job
from whosthat.training.train import train_run
from whosthat.workspace import Workspace

SIGLIP = "google/siglip2-base-patch16-224"


def job_of(dataset, **keys):
    (recipe := ColourRecipe(**{"model": SIGLIP, "names": ["a {} picture"]} | keys)).check()
    return Job("run", recipe, dataset, {}, Hardware(torch.device("cpu")))


def test_siglip_names_a_class_without_pictures_in_an_8_bit_file(pictured, tmp_path):
    dataset = Dataset(pictured[0], 96)
    dataset.numbers = list(range(1, len(dataset.labels) + 1))
    (tmp_path / "data").mkdir()
    rows = "".join(f"{n},{name}\n" for n, name in enumerate([*dataset.labels, "black"], start=1))
    (tmp_path / "data/species.csv").write_text(f"number,name\n{rows}")
    train_run(job_of(dataset, size=96), tmp_path / "run", Workspace(tmp_path))
    run, files = Run.load(pictured[0], tmp_path / "run"), [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    assert run.record.validation["unseen"] == 1
    assert (run.card.labels[-1], run.card.numbers[-1]) == ("black", len(dataset.labels) + 1)

    export_run(run, files[0])
    assert require_agreement(run.model, files[0], dataset, 5e-3)["same_top1"] == 1
    quantise(*files, run)
    assert files[1].stat().st_size < files[0].stat().st_size / 3
    inputs = dataset.inputs(np.arange(0, 30, 5))
    full, small = (OnnxModel(file).logits(inputs) for file in files)
    assert np.array_equal(full.argmax(axis=1), small.argmax(axis=1))
    black = saved(photo(0).point(lambda level: level // 64))
    assert Identifier(files[1]).identify(black).guesses[0].label == "black"

    odd = [photo(seed).convert("1").convert("RGB") for seed in (1, 2)]
    odd[0].save(tmp_path / "odd.png")
    enrol("Dither", [tmp_path / "odd.png"], str(files[1]), tmp_path / "c.onnx")
    enrolled = Identifier(tmp_path / "c.onnx")
    assert enrolled.identify(saved(odd[1])).guesses[0].label == "Dither"
    assert all(enrolled.identify(saved(photo(99, hue))).guesses[0].label == hue for hue in HUES)


def test_a_ridge_model_takes_a_new_class_too(own, tmp_path):
    odd = [photo(seed).convert("1").convert("RGB") for seed in (1, 2, 3)]
    pictures = [tmp_path / f"{number}.png" for number in range(3)]
    for picture, path in zip(odd, pictures, strict=True):
        picture.save(path)
    enrol("dither", pictures[:2], str(own / "models/colour.onnx"), tmp_path / "more.onnx")
    before, after = Identifier(own / "models/colour.onnx"), Identifier(tmp_path / "more.onnx")
    assert after.identify(pictures[2]).guesses[0].label == "dither"
    for known in (saved(photo(99, hue)) for hue in ("red", "green", "blue")):
        assert after.identify(known).guesses[0].label == before.identify(known).guesses[0].label


def test_names_need_a_text_tower(pictured, tmp_path):
    with pytest.raises(WhosthatError, match="text tower"):
        train_run(job_of(Dataset(pictured[0], 28), model="dinov2"), tmp_path, Workspace(tmp_path))


def test_a_caption_of_no_class_lowers_all_logits_alike(pictured):
    dataset, axes = Dataset(pictured[0], 16), torch.eye(8)
    head = NamesHead(8, len(dataset.labels))
    head.learn_names(
        dataset.labels,
        ["{}"],
        lambda texts: axes[[7 if text in NEGATIVES else n for n, text in enumerate(texts)]],
    )
    recipe = ColourRecipe(model=SIGLIP, names=["{}"], picture_weight=0)
    head.fit(Examples(dataset, np.arange(20), recipe, {}, lambda x: x.flatten(1)[:, :8]))
    plain, shadowy = head(torch.stack([axes[0] + axes[6], axes[0] + axes[7]]), None)
    assert plain.max() > 50 > 1 > shadowy.max()
    assert torch.allclose(plain - plain.max(), shadowy - shadowy.max(), atol=1e-3)
