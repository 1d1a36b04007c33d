"""Identities that the fast paths must keep, on tiny models of both architectures."""

import numpy as np
import pytest
import torch
from support.photos import HUES, photo
from support.project import flip_byte
from support.tiny_vlms import save_tiny

from whosthat.config.vlm import ModelSettings, Sampling
from whosthat.errors import WhosthatError
from whosthat.vlm import generate
from whosthat.vlm.features import BatchCache, answer, hidden_states, weigh_names
from whosthat.vlm.generate import run_prefill, sample
from whosthat.vlm.model import NAMING, NAMING_START, Vlm, adding, watching
from whosthat.vlm.steering import steered
from whosthat.workspace import Workspace

PICTURES = np.stack([np.asarray(photo(seed).resize((64, 64))) for seed in range(3)])
NAMES = ["Bulbasaur", "Charmander", "Charmeleon", "Mr. Mime", "Nidoran♀", "Nidoran♂"]
GREEDY = Sampling(samples=1, temperature=0, tokens=8)


@pytest.fixture(scope="module", params=["smolvlm", "qwen3_5"])
def vlm(request, once):
    folder = once(request.param, lambda folder: save_tiny(request.param, folder))
    return Vlm(ModelSettings(name=str(folder), size=64, precision="float32", batch=2))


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
    hidden_states(vlm, PICTURES)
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
    seen, texts = hidden_states(vlm, PICTURES, NAMES), answer(vlm, PICTURES, keys, settings)
    scores = weigh_names(vlm, PICTURES, NAMES)
    assert len(set(texts.ravel())) > 6
    for row in range(3):
        single = PICTURES[row : row + 1]
        for key, values in hidden_states(vlm, single, NAMES).items():
            np.testing.assert_allclose(values[0], seen[key][row], atol=1e-3)
        np.testing.assert_allclose(weigh_names(vlm, single, NAMES)[0], scores[row], atol=1e-3)
        assert answer(vlm, single, [keys[row]], settings)[0].tolist() == texts[row].tolist()


@pytest.mark.parametrize("branches", [3, 192])
def test_cached_likelihoods_equal_uncached_ones(vlm, branches, monkeypatch):
    monkeypatch.setattr(generate, "MOST_BRANCHES", branches)
    expected = [[uncached(vlm, picture, name) for name in NAMES] for picture in PICTURES]
    np.testing.assert_allclose(weigh_names(vlm, PICTURES, NAMES), expected, atol=1e-3)


def test_a_name_gets_no_credit_for_a_longer_one(vlm):
    short, long = (uncached(vlm, PICTURES[0], name) for name in ("Mew", "Mew2"))
    found = np.exp(weigh_names(vlm, PICTURES[:1], ["Mew", "Mew2"])[0] - short)
    np.testing.assert_allclose(found, [1 - np.exp(long - short), np.exp(long - short)], atol=2e-5)
    assert found[1] > 1e-4


def test_cached_answers_equal_those_of_generate(vlm):
    inputs = vlm.picture_prompt(PICTURES[:1], NAMING)
    options = {"do_sample": False, "use_cache": False, "eos_token_id": list(vlm.stops)}
    tokens = vlm.network.generate(**inputs, max_new_tokens=8, **options)
    new = tokens[0, inputs["input_ids"].shape[1] :]
    expected = vlm.tokenizer.decode(new, skip_special_tokens=True).strip()
    assert answer(vlm, PICTURES[:1], ["a"], GREEDY).item() == expected != ""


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
        hidden_states(vlm, PICTURES, NAMES),
        [vlm.tokens(f" {name}")[0] for name in NAMES],
    )
    assert is_image.sum() == 4
    for layer in range(4):  # transformers gives the last one after the final norm
        expected = output.hidden_states[layer][:, is_image].mean(dim=1)
        np.testing.assert_allclose(seen["vectors"][:, layer], expected, atol=1e-4)
    np.testing.assert_allclose(seen["lens"][:, -1], output.logits[:, -1, firsts], atol=1e-3)
    np.testing.assert_allclose(hidden_states(vlm, PICTURES)["vectors"], seen["vectors"], atol=1e-3)


def test_a_killed_stage_repeats_only_its_unfinished_batches(vlm, tmp_path):
    calls = []

    def attempt(pictures, fails):
        def compute(batch, rows):
            calls.append(list(rows))
            if fails and 2 in rows:
                raise KeyboardInterrupt
            return hidden_states(vlm, batch)

        cache = BatchCache(Workspace(tmp_path), vlm, "whosthat.vlm.features")
        return cache.in_batches("Looking", range(3), lambda rows: pictures[rows], compute)

    for pictures in (PICTURES, 255 - PICTURES):
        with pytest.raises(KeyboardInterrupt):
            attempt(pictures, True)
    found = attempt(PICTURES, False)
    assert calls == [[0, 1], [2], [0, 1], [2], [2]]
    np.testing.assert_allclose(found["vectors"], hidden_states(vlm, PICTURES)["vectors"], atol=1e-3)
    flip_byte(max(tmp_path.glob(".whosthat/features/*/*"), key=lambda f: f.stat().st_mtime_ns), 400)
    assert np.array_equal(attempt(PICTURES, False)["vectors"], found["vectors"])
    assert calls[5:] == [[2]]


def test_other_weights_are_noticed_and_another_precision_is_not(vlm):
    other = Vlm(vlm.settings.model_copy(update={"precision": "bfloat16"}))
    other.require_weights(vlm.weights)
    del other.weights
    other.decoder.norm.weight += 1
    with pytest.raises(WhosthatError, match="other weights"):
        other.require_weights(vlm.weights)


def test_a_model_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(WhosthatError, match="could not load"):
        Vlm(ModelSettings(name=str(tmp_path), size=64))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(WhosthatError, match="`gpt2` model"):
        Vlm(ModelSettings(name=str(tmp_path), size=64))


def test_the_real_model_sees_colour_and_its_vector_steers():
    vlm = Vlm(ModelSettings(name="HuggingFaceTB/SmolVLM2-500M-Video-Instruct", size=256))
    colours = ["red", "green", "blue"]
    pictures = np.stack([np.full((256, 256, 3), HUES[hue], np.uint8) for hue in colours])
    start = run_prefill(vlm, vlm.picture_prompt(pictures, "What colour is it?", "It is mostly"))
    assert generate.log_likelihoods(start, colours).argmax(axis=1).tolist() == [0, 1, 2]
    vectors = hidden_states(vlm, pictures)["vectors"][:, 8]
    start = steered(vlm, "Name any colour.", "The colour is", 8, 3 * (vectors - vectors.mean(0)))
    scores = generate.log_likelihoods(start, colours)
    assert (scores - scores.mean(axis=0)).argmax(axis=1).tolist() == [0, 1, 2]
