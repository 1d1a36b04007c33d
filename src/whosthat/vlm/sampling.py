"""Several answers to each prompt. Answers share a branch for as long as they agree."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from whosthat.config.vlm import Sampling
from whosthat.vlm.branches import Branches


def _draws(key: str, settings: Sampling) -> np.ndarray:
    """From the prompt's name, so that its neighbours in a batch change nothing."""
    rng = np.random.default_rng([settings.seed, *hashlib.sha256(key.encode()).digest()])
    return rng.random((settings.samples, settings.tokens))


def _picks(logits: Tensor, rows: list[int], draws: np.ndarray, temperature: float) -> list[int]:
    if temperature == 0:
        return logits.argmax(dim=1)[rows].tolist()
    edges = torch.softmax(logits.cpu() / temperature, dim=1).cumsum(dim=1).numpy()
    return [
        int(np.searchsorted(edges[row], np.float32(draw) * edges[row, -1]))
        for row, draw in zip(rows, draws, strict=True)
    ]


def sample(branches: Branches, keys: Sequence[str], settings: Sampling) -> np.ndarray:
    """Texts, as (prompts, samples). Only the temperature shapes the draw: no top-k or top-p."""
    draws = np.concatenate([_draws(key, settings) for key in keys])
    answers: list[list[int]] = [[] for _ in draws]
    row_of = {answer: answer // settings.samples for answer in range(len(answers))}
    for step in range(settings.tokens):
        rows, forks = list(row_of.values()), dict[tuple[int, int], int]()
        picks = _picks(branches.logits, rows, draws[list(row_of), step], settings.temperature)
        for answer, row, token in zip(list(row_of), rows, picks, strict=True):
            if token in branches.vlm.stops:
                del row_of[answer]
            else:
                answers[answer].append(token)
                row_of[answer] = forks.setdefault((row, token), len(forks))
        if not forks or step == settings.tokens - 1:
            break
        branches = branches.extended([row for row, _ in forks], [token for _, token in forks])
    texts = [branches.vlm.tokenizer.decode(tokens, skip_special_tokens=True) for tokens in answers]
    return np.array([text.strip() for text in texts]).reshape(len(keys), -1)
