"""How likely each of many words is to come next. Words that begin alike share their branch."""

from collections.abc import Sequence

import numpy as np

from whosthat.vlm.branches import Branches

Tokens = tuple[int, ...]
MOST_BRANCHES = 192  # each holds a copy of its prompt's cache


def _walk(branches: Branches, spellings: list[Tokens]) -> np.ndarray:
    """(prompts, spellings): the log-probability that the text goes on with each spelling."""
    prompts = len(branches.logits)
    totals, stems = np.zeros((prompts, len(spellings))), [Tokens()]
    for depth in range(max(map(len, spellings))):
        if depth:
            longer = sorted({tokens[:depth] for tokens in spellings if len(tokens) > depth})
            parents = [stems.index(stem[:-1]) for stem in longer]
            branches = branches.extended(
                [prompt * len(stems) + parent for prompt in range(prompts) for parent in parents],
                [stem[-1] for stem in longer] * prompts,
            )
            stems = longer
        logs = branches.logits.log_softmax(dim=1).cpu().numpy().reshape(prompts, len(stems), -1)
        for place, tokens in enumerate(spellings):
            if len(tokens) > depth:
                totals[:, place] += logs[:, stems.index(tokens[:depth]), tokens[depth]]
    return totals


def log_likelihoods(branches: Branches, words: Sequence[str]) -> np.ndarray:
    """(prompts, words). Mew gets no credit for the answers that go on to Mewtwo."""
    spellings = [tuple(branches.vlm.tokens(f" {word}")) for word in words]
    ordered, step = sorted(set(spellings)), max(1, MOST_BRANCHES // len(branches.logits))
    pieces = (ordered[start : start + step] for start in range(0, len(ordered), step))
    begun = np.hstack([_walk(branches.copied(), piece) for piece in pieces]).T
    scores = dict(zip(ordered, begun, strict=True))
    for tokens in reversed(ordered):  # the longer first
        for stem in (tokens[:length] for length in range(1, len(tokens))):
            if stem in scores:
                share = np.exp(scores[tokens] - scores[stem]).clip(max=1 - 1e-9)
                scores[stem] = scores[stem] + np.log1p(-share)
    return np.stack([scores[tokens] for tokens in spellings], axis=1)
