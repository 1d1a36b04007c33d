"""Continuations that share what they have in common, so that each token is computed once."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from whosthat.vlm.model import Inputs, Vlm


@dataclass(frozen=True)
class Branches:
    vlm: Vlm
    cache: Any
    logits: Tensor  # (branches, vocabulary), of the next token
    position: int

    @torch.inference_mode()
    def extended(self, parents: list[int], tokens: list[int]) -> "Branches":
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
        return Branches(self.vlm, output.cache, output.logits[:, -1].float(), self.position + 1)

    @torch.inference_mode()
    def copied(self) -> "Branches":
        return Branches(self.vlm, copy.deepcopy(self.cache), self.logits, self.position)


@torch.inference_mode()
def read(vlm: Vlm, inputs: Inputs) -> Branches:
    """One branch for each row of a prompt."""
    output = vlm.network(**inputs, use_cache=True, logits_to_keep=1)
    position = inputs["input_ids"].shape[1]
    # Qwen gives a picture fewer positions than tokens.
    if "image_grid_thw" in inputs:
        position += int(vlm.network.model.rope_deltas[0])
    return Branches(vlm, output.cache, output.logits[:, -1].float(), position)
