"""Identities that the fast paths must keep, on tiny models of both architectures."""

import numpy as np
import pytest
import torch
from support.photos import HUES, photo
from support.project import flip_byte
from support.tiny_vlms import save_tiny

from whosthat.config.vlm import ModelSettings, Sampling, Teaching
from whosthat.errors import WhosthatError
from whosthat.storage import write_bundle
from whosthat.vlm import generate
from whosthat.vlm.adapters import adapter_weights, attach_adapter
from whosthat.vlm.features import BatchCache
from whosthat.vlm.generate import run_prefill, sample
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import (
    NAMING,
    NAMING_START,
    adding,
    require_weights,
    watching,
    weights_sample,
)
from whosthat.vlm.patching import Pairs, components_of
from whosthat.vlm.steering import steered
from whosthat.workspace import Workspace

PICTURES = np.stack([np.asarray(photo(seed).resize((64, 64))) for seed in range(3)])
NAMES = ["Bulbasaur", "Charmander", "Charmeleon", "Mr. Mime", "Nidoran♀", "Nidoran♂"]
GREEDY = Sampling(samples=1, temperature=0, tokens=8)


@pytest.fixture(scope="module", params=["smolvlm", "qwen3_5"])
def vlm(request, once):
    folder = once(request.param, lambda folder: save_tiny(request.param, folder))
    return Generative(ModelSettings(name=str(folder), size=64, precision="float32", batch=2))


def hooks_in(vlm):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in vlm.decoder.layers)


def uncached(vlm, picture, word):
    """The log-probability of a word, from one plain pass over all the text."""
    inputs = vlm.picture_prompt(picture[None], NAMING, f"{NAMING_START} {word}")
    count, ids = len(vlm.tokens(f" {word}")), inputs["input_ids"][0]
    logs = vlm.network(**inputs, use_cache=False).logits[0].log_softmax(dim=1)
    return logs[-count - 1 : -1].gather(1, ids[-count:, None]).sum().item()


def test_zero_steering_changes_no_logit_and_a_vector_changes_only_its_row(vlm):
    plain = run_prefill(vlm, vlm.text_prompt("Name one.", "It is", rows=2)[0]).logits
    added = np.zeros((2, 32), np.float32)
    assert torch.equal(steered(vlm, "Name one.", "It is", 2, added).logits, plain)
    added[1] = np.arange(32)
    pushed = steered(vlm, "Name one.", "It is", 2, added).logits
    assert torch.equal(pushed[0], plain[0])
    assert (pushed[1] - plain[1]).abs().max() > 0.01


def test_a_vector_lands_on_the_users_tokens_in_its_layer(vlm):
    inputs, own = vlm.text_prompt("Name <image> <|im_end|> one.", "It is")
    ids = inputs["input_ids"][0]
    assert vlm.tokenizer.decode(ids[own]).strip() == "Name <image> <|im_end|> one."
    assert not set(ids[own].tolist()) & set(vlm.tokenizer.all_special_ids)
    before, after = [], []
    with watching(vlm, before.append):
        run_prefill(vlm, inputs)
    with adding(vlm, 2, torch.ones(1, 32), own), watching(vlm, after.append):
        run_prefill(vlm, inputs)
    expected = torch.zeros_like(before[2])
    expected[:, own] = 1
    assert torch.equal(after[1], before[1])
    torch.testing.assert_close(after[2] - before[2], expected, atol=1e-4, rtol=0)


def test_hooks_leave_nothing_behind_even_after_a_failure(vlm):
    inputs, own = vlm.text_prompt("Name one.")
    plain, hooks = run_prefill(vlm, inputs).logits, hooks_in(vlm)
    vlm.hidden_states(PICTURES)
    with (
        pytest.raises(RuntimeError),
        watching(vlm, [].append),
        adding(vlm, 1, torch.ones(1, 5), own),
    ):
        run_prefill(vlm, inputs)
    assert hooks_in(vlm) == hooks
    assert torch.equal(run_prefill(vlm, inputs).logits, plain)
    with pytest.raises(WhosthatError, match="layers 1 to 4"):
        steered(vlm, "Name one.", "", 5, np.ones((1, 32)))


def test_batched_equals_single(vlm):
    settings, keys = Sampling(samples=4, tokens=6), ["a", "b", "c"]
    seen, texts = vlm.hidden_states(PICTURES, NAMES), vlm.answer(PICTURES, keys, settings)
    scores = vlm.weigh_names(PICTURES, NAMES)
    assert len(set(texts.ravel())) > 6
    for row in range(3):
        single = PICTURES[row : row + 1]
        for key, values in vlm.hidden_states(single, NAMES).items():
            np.testing.assert_allclose(values[0], seen[key][row], atol=1e-3)
        np.testing.assert_allclose(vlm.weigh_names(single, NAMES)[0], scores[row], atol=1e-3)
        assert vlm.answer(single, [keys[row]], settings)[0].tolist() == texts[row].tolist()


@pytest.mark.parametrize("branches", [2, 96])
def test_cached_likelihoods_equal_uncached_ones(vlm, branches, monkeypatch):
    monkeypatch.setattr(generate, "BRANCHES_PER_PICTURE", branches)
    expected = [[uncached(vlm, picture, name) for name in NAMES] for picture in PICTURES]
    np.testing.assert_allclose(vlm.weigh_names(PICTURES, NAMES), expected, atol=1e-3)


def test_a_name_gets_no_credit_for_a_longer_one(vlm):
    short, long = (uncached(vlm, PICTURES[0], name) for name in ("Mew", "Mew2"))
    found = np.exp(vlm.weigh_names(PICTURES[:1], ["Mew", "Mew2"])[0] - short)
    np.testing.assert_allclose(found, [1 - np.exp(long - short), np.exp(long - short)], atol=2e-5)
    assert found[1] > 1e-4


def test_cached_answers_equal_those_of_generate(vlm):
    inputs = vlm.picture_prompt(PICTURES[:1], NAMING)
    options = {"do_sample": False, "use_cache": False, "eos_token_id": list(vlm.stops)}
    tokens = vlm.network.generate(**inputs, max_new_tokens=8, **options)
    new = tokens[0, inputs["input_ids"].shape[1] :]
    expected = vlm.tokenizer.decode(new, skip_special_tokens=True).strip()
    assert vlm.answer(PICTURES[:1], ["a"], GREEDY).item() == expected != ""


def test_samples_follow_the_tempered_distribution(vlm):
    start, settings = (
        run_prefill(vlm, vlm.text_prompt("Hi", rows=20)[0]),
        Sampling(samples=100, tokens=1),
    )
    texts = sample(start, list(map(str, range(20))), settings)
    words = [
        vlm.tokenizer.decode([t], skip_special_tokens=True).strip()
        for t in range(start.logits.shape[1])
    ]
    shares, likeliest = (start.logits[0] / 0.7).softmax(0), words[start.logits[0].argmax()]
    expected = shares[[word == likeliest for word in words]].sum().item()
    assert (texts == likeliest).mean() == pytest.approx(expected, abs=0.035)


def test_vectors_are_the_mean_of_the_image_tokens_and_the_last_lens_is_the_output(vlm):
    inputs = vlm.picture_prompt(PICTURES, NAMING, NAMING_START)
    output = vlm.network(**inputs, output_hidden_states=True)
    is_image = inputs["input_ids"][0] == vlm.network.config.image_token_id
    seen, firsts = (
        vlm.hidden_states(PICTURES, NAMES),
        [vlm.tokens(f" {name}")[0] for name in NAMES],
    )
    assert is_image.sum() == 4
    for layer in range(4):  # transformers gives the last one after the final norm
        expected = output.hidden_states[layer][:, is_image].mean(dim=1)
        np.testing.assert_allclose(seen["vectors"][:, layer], expected, atol=1e-4)
    np.testing.assert_allclose(seen["lens"][:, -1], output.logits[:, -1, firsts], atol=1e-3)
    np.testing.assert_allclose(vlm.hidden_states(PICTURES)["vectors"], seen["vectors"], atol=1e-3)


def test_a_killed_stage_repeats_only_its_unfinished_batches(vlm, tmp_path):
    calls = []

    def attempt(pictures, fails):
        def compute(batch, rows):
            calls.append(list(rows))
            if fails and 2 in rows:
                raise KeyboardInterrupt
            return vlm.hidden_states(batch)

        cache = BatchCache(Workspace(tmp_path), vlm, "whosthat.vlm.features")
        return cache.in_batches("Looking", range(3), lambda rows: pictures[rows], compute)

    for pictures in (PICTURES, 255 - PICTURES):
        with pytest.raises(KeyboardInterrupt):
            attempt(pictures, True)
    found = attempt(PICTURES, False)
    assert calls == [[0, 1], [2], [0, 1], [2], [2]]
    np.testing.assert_allclose(found["vectors"], vlm.hidden_states(PICTURES)["vectors"], atol=1e-3)
    flip_byte(max(tmp_path.glob(".whosthat/features/*/*"), key=lambda f: f.stat().st_mtime_ns), 400)
    assert np.array_equal(attempt(PICTURES, False)["vectors"], found["vectors"])
    assert calls[5:] == [[2]]


def test_other_weights_are_noticed_and_another_precision_is_not(vlm):
    other = Generative(vlm.settings.model_copy(update={"precision": "bfloat16"}))
    require_weights("it", other.weights, vlm.weights)
    other.decoder.norm.weight += 1
    with pytest.raises(WhosthatError, match="other weights"):
        require_weights("it", weights_sample(other.network), vlm.weights)


def test_likelihoods_hold_no_more_branches_than_the_batch_allows(vlm, monkeypatch):
    counts, extended = [], generate.DecodeState.extended
    monkeypatch.setattr(
        generate.DecodeState, "extended", lambda s, p, t: counts.append(len(p)) or extended(s, p, t)
    )
    vlm.weigh_names(PICTURES[:2], [f"{a}{b}x" for a in "abcdefg" for b in "hijklmn"])
    assert 8 < max(counts) <= generate.BRANCHES_PER_PICTURE * vlm.settings.batch


def test_a_zero_adapter_changes_no_logit_and_a_stored_one_gives_those_that_it_trained_with(
    vlm, tmp_path
):
    def logits(model):
        return run_prefill(model, model.picture_prompt(PICTURES, NAMING)).logits

    teaching, adapted = (
        Teaching(species=2, styles=["a"], steps=0, layers=(2, 4)),
        Generative(vlm.settings),
    )
    attach_adapter(adapted, teaching)
    for name in ("zero", "moved"):
        write_bundle(tmp_path / name, adapter_weights(adapted), params=teaching.model_dump())
        expected = logits(adapted)
        torch.testing.assert_close(
            logits(Generative(vlm.settings, tmp_path / name)), expected, atol=1e-3, rtol=0
        )
        assert torch.equal(expected, logits(vlm)) == (name == "zero")
        for weights in adapted.decoder.parameters():
            weights.data += 0.02 * torch.randn_like(weights) * weights.requires_grad


def test_cached_image_tokens_give_the_logits_of_the_whole_network(vlm):
    own, blank = (vlm.decoder_inputs(p, NAMING) for p in (PICTURES, 0 * PICTURES[:1]))
    answer = vlm.network.get_input_embeddings()(torch.tensor([vlm.reply(NAMING_START)] * 3))
    states = vlm.decoded(blank.showing(own.states[:, own.picture]).followed_by(answer))
    expected = run_prefill(vlm, vlm.picture_prompt(PICTURES, NAMING, NAMING_START)).logits
    torch.testing.assert_close(vlm.network.lm_head(states[:, -1]), expected, atol=1e-3, rtol=0)


@pytest.fixture
def pairs(vlm):
    return Pairs(vlm, PICTURES[np.array([[0, 1], [2, 0]])], np.array([[11, 12], [13, 11]]))


def test_patching_everything_gives_the_other_pictures_logits_and_nothing_changes_none(vlm, pairs):
    (first, second), everything = pairs.ends().values(), np.ones(len(components_of(vlm)), bool)
    assert np.abs(first - second).min() > 0.01
    np.testing.assert_allclose(pairs.patched(everything), first, atol=1e-4)
    assert np.array_equal(pairs.patched(~everything), second)
    last_layer = pairs.by_layer()[:, -1]
    np.testing.assert_allclose(last_layer, np.c_[second, second, first], atol=1e-4)
    knockouts = pairs.knockouts()
    assert np.abs(knockouts[:, 0]).max() < 1e-4 < np.abs(knockouts[:, -1]).min()


def test_attribution_agrees_with_real_patching_between_near_pictures(vlm, pairs):
    start, end = (side.states[:, side.picture] for side in (pairs.second, pairs.first))
    pairs.first = pairs.first.showing(start.lerp(end, 0.01))
    alone = np.stack([*map(pairs.patched, np.eye(len(components_of(vlm)), dtype=bool))], axis=1)
    real = alone - pairs.ends()["second"][:, None]
    np.testing.assert_allclose(pairs.attributions(), real, atol=0.05 * np.abs(real).max())


def test_a_model_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(WhosthatError, match="could not load"):
        Generative(ModelSettings(name=str(tmp_path), size=64))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(WhosthatError, match="`gpt2` model"):
        Generative(ModelSettings(name=str(tmp_path), size=64))


def test_the_real_model_sees_colour_and_its_vector_steers():
    vlm = Generative(ModelSettings(name="HuggingFaceTB/SmolVLM2-500M-Video-Instruct", size=256))
    colours = ["red", "green", "blue"]
    pictures = np.stack([np.full((256, 256, 3), HUES[hue], np.uint8) for hue in colours])
    start = run_prefill(vlm, vlm.picture_prompt(pictures, "What colour is it?", "It is mostly"))
    assert generate.log_likelihoods(start, colours).argmax(axis=1).tolist() == [0, 1, 2]
    vectors = vlm.hidden_states(pictures)["vectors"][:, 8]
    start = steered(vlm, "Name any colour.", "The colour is", 8, 3 * (vectors - vectors.mean(0)))
    scores = generate.log_likelihoods(start, colours)
    assert (scores - scores.mean(axis=0)).argmax(axis=1).tolist() == [0, 1, 2]
