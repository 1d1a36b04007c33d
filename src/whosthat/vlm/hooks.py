"""Reading and changing the residual stream. Wrap one forward pass: a hook fires on every pass.

Layer 0 is what enters the decoder, and layer N what leaves its Nth block, before any final norm.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

from whosthat.errors import WhosthatError
from whosthat.vlm.model import Vlm


@contextmanager
def watching(vlm: Vlm, look: Callable[[Tensor], None]) -> Iterator[None]:
    """Calls `look` with the states of each layer in turn, as (rows, tokens, width)."""
    blocks = vlm.decoder.layers
    with ExitStack() as hooks:
        hooks.enter_context(blocks[0].register_forward_pre_hook(lambda _, given: look(given[0])))
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, __, states: look(states)))
        yield


@contextmanager
def adding(vlm: Vlm, layer: int, vectors: Tensor, positions: slice) -> Iterator[None]:
    """Adds one vector to each row, at some positions."""
    if not 1 <= layer <= len(vlm.decoder.layers):
        raise WhosthatError(f"the model has layers 1 to {len(vlm.decoder.layers)}, not {layer}.")

    def add(block: nn.Module, given: Any, states: Tensor) -> Tensor:
        states = states.clone()
        states[:, positions] += vectors.to(states)[:, None]
        return states

    with vlm.decoder.layers[layer - 1].register_forward_hook(add):
        yield
