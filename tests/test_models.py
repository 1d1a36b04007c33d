import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

from whosthat.deploy.runtime import OnnxModel
from whosthat.errors import WhosthatError
from whosthat.models.catalogue import MODELS, build_model
from whosthat.models.checkpoint import load_checkpoint
from whosthat.models.template import SHARPNESS, Template
from whosthat.models.vit import WIDTH, Block, dropped


def parameter_count(name):
    return sum(parameter.numel() for parameter in MODELS[name](1025, 96).parameters())


def test_parameter_counts_match_the_pilot():
    assert parameter_count("vit") == 952_321
    assert parameter_count("cnn") == pytest.approx(1_536_449, rel=0.01)
    assert parameter_count("swift") == pytest.approx(1_430_000, rel=0.01)


def test_a_vit_block_trains_as_pytorchs_own_layer_does():
    torch.manual_seed(0)
    block, tokens = Block(dropout=0), torch.randn(3, 5, WIDTH)
    for weights in block.parameters():  # the biases start at zero
        torch.nn.init.normal_(weights, std=0.3)
    assert torch.allclose(block.spelt_out(tokens), block(tokens), atol=1e-4)


def test_the_vits_dropout_keeps_the_mean_and_follows_the_seed():
    ones = torch.ones(301, 333)
    torch.manual_seed(0)
    first, second = dropped(ones, 0.1), dropped(ones, 0.1)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert first.mean().item() == pytest.approx(1, abs=0.005)
    assert (first + second == 0).float().mean().item() == pytest.approx(0.01, abs=0.002)
    torch.manual_seed(0)
    assert torch.equal(dropped(ones, 0.1), first)


def test_the_template_scores_correlation_with_the_nearest_reference_or_its_mirror():
    coarse = np.random.default_rng(0).choice([-1.0, 1.0], (3, 1, 6, 6))
    references = torch.tensor(coarse.repeat(2, 2).repeat(2, 3), dtype=torch.float32)
    template = Template(2, 12)
    template.remember([references], torch.tensor([0, 1, 1]))
    logits = template(0.3 * references[2:].flip(-1) + 0.2)[0] / SHARPNESS
    views = (coarse[2], coarse[2, :, :, ::-1])
    other = max(np.corrcoef(view.ravel(), coarse[0].ravel())[0, 1] for view in views)
    assert logits.tolist() == pytest.approx([other, 1], abs=1e-5)


@pytest.mark.parametrize("name", ["resnet18", "timm/resnet18.a1_in1k", "vit_tiny_patch16_224"])
def test_a_timm_model_is_built_by_name(name):
    assert build_model(name, 5, 48)(torch.zeros(2, 1, 48, 48)).shape == (2, 5)


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(WhosthatError, match=r"unknown model `swfit`. Did you mean `swift`"):
        build_model("swfit", 5, 48)


def test_a_pickle_in_place_of_a_checkpoint_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "checkpoint.safetensors").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(WhosthatError, match="not a safetensors checkpoint"):
        load_checkpoint(tmp_path / "checkpoint.safetensors")
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_in_format_1_opens(tmp_path):
    card = {
        "model": "swift",
        "side": 48,
        "labels": ["A", "B"],
        "numbers": [1, 2],
        "data_digest": "0",
    }
    header = json.dumps({"format": "whosthat-checkpoint", "version": 1, **card})
    weights = build_model("swift", 2, 48).state_dict()
    save_file(weights, tmp_path / "old.safetensors", {"whosthat": header})
    model, found = load_checkpoint(tmp_path / "old.safetensors")
    assert vars(found) == card | {"temperature": 1, "colour": None, "views": 1, "blend": None}
    assert all(torch.equal(weights[name], tensor) for name, tensor in model.state_dict().items())


def test_an_onnx_file_in_format_1_opens(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 18]> old (float[n] pixels) => (float[n] logits)'
    model = onnx.parser.parse_model(text + "{logits = Neg(pixels)}")
    card = {"format": "whosthat-onnx", "version": 1, "labels": ["A"]}
    onnx.helper.set_model_props(model, {"whosthat": json.dumps(card)})
    onnx.save(model, tmp_path / "old.onnx")
    opened = OnnxModel(tmp_path / "old.onnx")
    assert (opened.metadata, opened.logits(np.ones(1, np.float32))) == (card, -1)
