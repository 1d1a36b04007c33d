import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.models import card_of, untrained

from whosthat.config.training import OWN_MODELS
from whosthat.errors import WhosthatError
from whosthat.models.checkpoint import MODELS, load_checkpoint
from whosthat.models.templates import CORRELATION_SCALE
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
    template = untrained("template", 2, 12)
    template.head.remember([template.encoder(references)], torch.tensor([0, 1, 1]))
    logits = template(0.3 * references[2:].flip(-1) + 0.2)[0] / CORRELATION_SCALE
    views = (coarse[2], coarse[2, :, :, ::-1])
    other = max(np.corrcoef(view.ravel(), coarse[0].ravel())[0, 1] for view in views)
    assert logits.tolist() == pytest.approx([other, 1], abs=1e-5)


@pytest.mark.parametrize("name", ["resnet18", "timm/resnet18.a1_in1k", "vit_tiny_patch16_224"])
def test_a_timm_model_is_built_by_name(name):
    assert untrained(name, 5, 48)(torch.zeros(2, 1, 48, 48)).shape == (2, 5)


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(WhosthatError, match=r"unknown model `swfit`. Did you mean `swift`"):
        untrained("swfit", 5, 48)


def test_a_pickle_in_place_of_a_checkpoint_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "checkpoint.safetensors").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(WhosthatError, match="not a safetensors checkpoint"):
        load_checkpoint(tmp_path / "checkpoint.safetensors")
    assert not (tmp_path / "ran").exists()


def test_the_parameters_know_every_model():
    assert sorted(MODELS) == sorted(name for names in OWN_MODELS.values() for name in names)


def named_as_in_format_3(name, model):
    """Its sequential networks numbered their last layer, and a scout lay inside a wrapper."""
    last = {"swift": "22", "shallow": "layers.7", "resnet18": "fc"}.get(name)
    weights = {}
    for key, tensor in model.state_dict().items():
        part, rest = key.split(".", 1)
        if part == "head" and last:
            rest = f"{last}.{rest}"
        elif name == "scout":
            rest = {"weight": "network.head.weight"}.get(rest, rest)
        weights["1." * (name == "resnet18") + rest.removeprefix("network." * (name != "scout"))] = (
            tensor.contiguous()
        )
    return weights


@pytest.mark.parametrize("name", ["swift", "shallow", "resnet18", "scout"])
def test_a_checkpoint_in_format_3_opens(tmp_path, name):
    """tests/long/test_upgrade.py opens those that release 0.4.1 itself writes."""
    keys = {"views": 2, "fusion": [[0.5] * 3] * 3} if name == "scout" else {}
    arguments = name, 2, 48, name in ("shallow", "resnet18")
    model, card = untrained(*arguments, **keys), card_of(*arguments, **keys)
    header = {"format": "whosthat-checkpoint", "version": 3, **vars(card)}
    header["side"], header["blend"] = header.pop("image_size"), header.pop("fusion")
    del header["backbone"]
    save_file(named_as_in_format_3(name, model), tmp_path / "old", {"whosthat": json.dumps(header)})
    loaded, found = load_checkpoint(tmp_path / "old")
    assert found == card
    weights = model.state_dict()
    assert all(torch.equal(weights[key], tensor) for key, tensor in loaded.state_dict().items())


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_format_that_was_never_released_is_refused(tmp_path, version):
    header = json.dumps({"format": "whosthat-checkpoint", "version": version})
    save_file({}, tmp_path / "old", {"whosthat": header})
    with pytest.raises(WhosthatError, match="no release wrote"):
        load_checkpoint(tmp_path / "old")
