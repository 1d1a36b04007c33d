"""Decoding with a shared prefix, so that each token is computed once.

Sampled answers share a branch of the KV cache while they agree, and so do words that begin alike.
"""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from whosthat.config.vlm import Sampling
from whosthat.vlm.model import Inputs, Vlm

Tokens = tuple[int, ...]
BRANCHES_PER_PICTURE = 8  # of `batch`; each holds a copy of its prompt's cache


@dataclass(frozen=True)
class DecodeState:
    vlm: Vlm
    cache: Any
    logits: Tensor  # (branches, vocabulary), of the next token
    position: int

    @torch.inference_mode()
    def extended(self, parents: list[int], tokens: list[int]) -> "DecodeState":
        """A new branch for each parent and token. It takes over the cache; see `copied`."""
        device = self.vlm.device
        if parents != list(range(len(self.logits))):
            self.cache.reorder_cache(torch.tensor(parents, device=device))
        output = self.vlm.network(
            input_ids=torch.tensor(tokens, device=device)[:, None],
            position_ids=torch.full((len(tokens), 1), self.position, device=device),
            cache=self.cache,
            use_cache=True,
        )
        return DecodeState(self.vlm, output.cache, output.logits[:, -1].float(), self.position + 1)

    @torch.inference_mode()
    def copied(self) -> "DecodeState":
        return DecodeState(self.vlm, copy.deepcopy(self.cache), self.logits, self.position)


@torch.inference_mode()
def run_prefill(vlm: Vlm, inputs: Inputs) -> DecodeState:
    """One branch for each row of a prompt."""
    output = vlm.network(**inputs, use_cache=True, logits_to_keep=1)
    position = inputs["input_ids"].shape[1]
    # Qwen gives a picture fewer positions than tokens.
    if "image_grid_thw" in inputs:
        position += int(vlm.network.model.rope_deltas[0])
    return DecodeState(vlm, output.cache, output.logits[:, -1].float(), position)


def draws_of(key: str, settings: Sampling) -> np.ndarray:
    """From the prompt's name, so that its neighbours in a batch change nothing."""
    rng = np.random.default_rng([settings.seed, *hashlib.sha256(key.encode()).digest()])
    return rng.random((settings.samples, settings.tokens))


def picks(logits: Tensor, rows: list[int], draws: np.ndarray, temperature: float) -> list[int]:
    if temperature == 0:
        return logits.argmax(dim=1)[rows].tolist()
    edges = torch.softmax(logits.cpu() / temperature, dim=1).cumsum(dim=1).numpy()
    return [
        int(np.searchsorted(edges[row], np.float32(draw) * edges[row, -1]))
        for row, draw in zip(rows, draws, strict=True)
    ]


def sample(state: DecodeState, keys: Sequence[str], settings: Sampling) -> np.ndarray:
    """Texts, as (prompts, samples). Only the temperature shapes the draw: no top-k or top-p."""
    draws = np.concatenate([draws_of(key, settings) for key in keys])
    answers: list[list[int]] = [[] for _ in draws]
    row_of = {answer: answer // settings.samples for answer in range(len(answers))}
    for step in range(settings.tokens):
        rows, forks = list(row_of.values()), dict[tuple[int, int], int]()
        tokens = picks(state.logits, rows, draws[list(row_of), step], settings.temperature)
        for answer, row, token in zip(list(row_of), rows, tokens, strict=True):
            if token in state.vlm.stops:
                del row_of[answer]
            else:
                answers[answer].append(token)
                row_of[answer] = forks.setdefault((row, token), len(forks))
        if not forks or step == settings.tokens - 1:
            break
        state = state.extended([row for row, _ in forks], [token for _, token in forks])
    texts = [state.vlm.tokenizer.decode(tokens, skip_special_tokens=True) for tokens in answers]
    return np.array([text.strip() for text in texts]).reshape(len(keys), -1)


def _walk(state: DecodeState, spellings: list[Tokens]) -> np.ndarray:
    """(prompts, spellings): the log-probability that the text goes on with each spelling."""
    prompts = len(state.logits)
    totals, stems = np.zeros((prompts, len(spellings))), [Tokens()]
    for depth in range(max(map(len, spellings))):
        if depth:
            longer = sorted({tokens[:depth] for tokens in spellings if len(tokens) > depth})
            parents = [stems.index(stem[:-1]) for stem in longer]
            state = state.extended(
                [prompt * len(stems) + parent for prompt in range(prompts) for parent in parents],
                [stem[-1] for stem in longer] * prompts,
            )
            stems = longer
        logs = state.logits.log_softmax(dim=1).cpu().numpy().reshape(prompts, len(stems), -1)
        for place, tokens in enumerate(spellings):
            if len(tokens) > depth:
                totals[:, place] += logs[:, stems.index(tokens[:depth]), tokens[depth]]
    return totals


def log_likelihoods(state: DecodeState, words: Sequence[str]) -> np.ndarray:
    """(prompts, words). Mew gets no credit for the answers that go on to Mewtwo."""
    spellings = [tuple(state.vlm.tokens(f" {word}")) for word in words]
    ordered = sorted(set(spellings))
    step = max(1, BRANCHES_PER_PICTURE * state.vlm.settings.batch // len(state.logits))
    pieces = (ordered[start : start + step] for start in range(0, len(ordered), step))
    begun = np.hstack([_walk(state.copied(), piece) for piece in pieces]).T
    scores = dict(zip(ordered, begun, strict=True))
    for tokens in reversed(ordered):  # the longer first
        for stem in (tokens[:length] for length in range(1, len(tokens))):
            if stem in scores:
                share = np.exp(scores[tokens] - scores[stem]).clip(max=1 - 1e-9)
                scores[stem] = scores[stem] + np.log1p(-share)
    return np.stack([scores[tokens] for tokens in spellings], axis=1)
