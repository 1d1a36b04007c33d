"""Activation patching: a run on one picture, with some activations from a run on another.

A component is one attention head or one MLP. It is patched at every token after the picture. The
measure is the logit of the first picture's name less that of the second's, by their first tokens.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from whosthat.vlm.model import NAMING, NAMING_START, DecoderInputs, Vlm, watching

TOKEN_GROUPS = ("image", "question", "last")
PATH_POINTS = 4  # of integrated gradients; a single gradient misses what has saturated
Edit = Callable[[int, Tensor], Tensor]  # a site's number, and its (rows, tokens, parts, width)


def _mixer(block: Any) -> tuple[Any, Any, int]:
    """A block's attention, the projection that its heads enter, and their number."""
    if full := getattr(block, "self_attn", None):
        return full, full.o_proj, full.o_proj.in_features // full.head_dim
    return block.linear_attn, block.linear_attn.out_proj, block.linear_attn.num_v_heads


def components_of(vlm: Vlm) -> pd.DataFrame:
    """In the order of their sites. An MLP's `head` is -1."""
    heads = (_mixer(block)[2] for block in vlm.decoder.layers)
    rows = [(layer, head) for layer, count in enumerate(heads, 1) for head in [*range(count), -1]]
    return pd.DataFrame(rows, columns=["layer", "head"])


@contextmanager
def editing(vlm: Vlm, edit: Edit) -> Iterator[None]:
    """Each block has two sites: what its heads give, and what its MLP gives."""

    def at(site: int, parts: int, values: Tensor) -> Tensor:
        return edit(site, values.unflatten(-1, (parts, -1))).flatten(-2)

    with ExitStack() as hooks:
        for layer, block in enumerate(vlm.decoder.layers):
            _, projection, heads = _mixer(block)
            before = projection.register_forward_pre_hook
            hooks.enter_context(before(lambda _, x, s=2 * layer, n=heads: at(s, n, x[0])))
            after = block.mlp.register_forward_hook
            hooks.enter_context(after(lambda _, __, x, s=2 * layer + 1: at(s, 1, x)))
        yield


@contextmanager
def blind_from(vlm: Vlm, layer: int, picture: slice) -> Iterator[None]:
    """From that layer on, no later token can attend to the picture."""

    def hide(mixer: Any, given: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        states = keywords["hidden_states"]
        if hasattr(mixer, "o_proj"):
            mask = states.new_full((1, 1, states.shape[1], states.shape[1]), -torch.inf).triu(1)
            mask[..., picture.stop :, picture] = -torch.inf
            return given, keywords | {"attention_mask": mask}
        states = states.clone()  # linear attention has no mask; a zero state writes nothing
        states[:, picture] = 0
        return given, keywords | {"hidden_states": states}

    with ExitStack() as hooks:
        for block in vlm.decoder.layers[layer - 1 :]:
            hooks.enter_context(_mixer(block)[0].register_forward_pre_hook(hide, with_kwargs=True))
        yield


class Pairs:
    """Pictures as (pairs, 2, size, size, 3), and their names' tokens as (pairs, 2).

    Every measure is a logit difference for each pair.
    """

    def __init__(self, vlm: Vlm, pictures: np.ndarray, tokens: np.ndarray) -> None:
        self._vlm, rows = vlm, vlm.network.lm_head.weight[tokens.tolist(), :].float()
        self.first, self.second = (
            vlm.decoder_inputs(pictures[:, side], NAMING, NAMING_START) for side in (0, 1)
        )
        self._direction, self._text = rows[:, 0] - rows[:, 1], slice(self.first.picture.stop, None)

    def _difference(self, inputs: DecoderInputs) -> Tensor:
        return (self._vlm.decoded(inputs)[:, -1].float() * self._direction).sum(dim=1)

    @torch.no_grad()
    def difference(self, inputs: DecoderInputs) -> np.ndarray:
        return self._difference(inputs).cpu().numpy()

    def _recorded(self, inputs: DecoderInputs) -> tuple[Tensor, list[Tensor]]:
        sites: list[Tensor] = []

        def keep(_: int, values: Tensor) -> Tensor:
            sites.append(values)
            return values

        with editing(self._vlm, keep):
            return self._difference(inputs), sites

    @cached_property
    def _sources(self) -> list[Tensor]:
        with torch.no_grad():
            return self._recorded(self.first)[1]

    def patched(self, chosen: np.ndarray) -> np.ndarray:
        """`chosen` says of each component whether it is taken from the first picture."""
        masks = torch.tensor(chosen, device=self._vlm.device).split(
            [s.shape[2] for s in self._sources]
        )

        def patch(site: int, values: Tensor) -> Tensor:
            mixed = torch.where(masks[site][:, None], self._sources[site], values)
            return torch.cat([values[:, : self._text.start], mixed[:, self._text]], dim=1)

        with editing(self._vlm, patch):
            return self.difference(self.second)

    def attributions(self) -> np.ndarray:
        """(pairs, components): an estimate of what patching each would add."""
        with torch.no_grad():
            others = self._recorded(self.second)[1]
        changes = [
            (a - b)[:, self._text].float() for a, b in zip(self._sources, others, strict=True)
        ]
        ends, total = (
            [side.states[:, side.picture].float() for side in (self.second, self.first)],
            [],
        )
        for point in range(PATH_POINTS):
            between = ends[0].lerp(ends[1], (point + 0.5) / PATH_POINTS).requires_grad_()
            difference, sites = self._recorded(self.first.showing(between))
            slopes = torch.autograd.grad(difference.sum(), sites)
            effects = (c * s[:, self._text] for c, s in zip(changes, slopes, strict=True))
            total.append(torch.cat([effect.sum(dim=(1, 3)) for effect in effects], dim=1))
        return torch.stack(total).mean(dim=0).cpu().numpy()

    def by_layer(self) -> np.ndarray:
        """(pairs, layers, token groups): with the residual stream patched as it leaves a layer."""
        streams: list[Tensor] = []
        with watching(self._vlm, streams.append):
            self.difference(self.first)
        found = []
        for block, source in zip(self._vlm.decoder.layers, streams[1:], strict=True):
            for group in (self.first.picture, slice(self._text.start, -1), slice(-1, None)):

                def patch(*hook: Any, group: slice = group, source: Tensor = source) -> None:
                    hook[2][:, group] = source[:, group]

                with block.register_forward_hook(patch):
                    found.append(self.difference(self.second))
        return np.stack(found, axis=1).reshape(len(found[0]), -1, len(TOKEN_GROUPS))

    def knockouts(self) -> np.ndarray:
        """(pairs, layers): how far the two runs still differ, if blind from that layer on."""
        found = []
        for layer in range(1, len(self._vlm.decoder.layers) + 1):
            with blind_from(self._vlm, layer, self.first.picture):
                found.append(self.difference(self.first) - self.difference(self.second))
        return np.stack(found, axis=1)

    def ends(self) -> dict[str, np.ndarray]:
        return {"first": self.difference(self.first), "second": self.difference(self.second)}


def restored(patched: np.ndarray, ends: dict[str, np.ndarray]) -> np.ndarray:
    """The share of the gap between the two pictures that was closed, over all pairs."""
    return (patched.mean(axis=0) - ends["second"].mean()) / (ends["first"] - ends["second"]).mean()


def flow_of(found: dict[str, np.ndarray]) -> pd.DataFrame:
    """By layer, from `ends`, `by_layer` and `knockouts`."""
    table = pd.DataFrame(restored(found["by_layer"], found), columns=TOKEN_GROUPS)
    table["blind_from"] = (
        found["knockouts"].mean(axis=0) / (found["first"] - found["second"]).mean()
    )
    return table.assign(layer=table.index + 1)
