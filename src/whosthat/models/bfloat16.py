"""Quicker CPU kernels for a network that predicts in bfloat16, whichever library built it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from whosthat.hardware import has_bfloat16

MOST_TOKENS = 512  # for more, the fused attention kernel needs far less memory


def _attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None = None, **_: Any
) -> Tensor:
    """On short sequences, two plain products take half the time of the fused kernel."""
    return (query * (scale or query.shape[-1] ** -0.5) @ key.mT).softmax(dim=-1) @ value


def _is_plain(options: dict[str, Any]) -> bool:
    """Whether attention has no mask, dropout or shared keys."""
    flags = (value for name, value in options.items() if name not in ("attn_mask", "scale"))
    return options.get("attn_mask") is None and not any(flags)


class _QuickKernels(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._packed: dict[Tensor, tuple[int, Tensor]] = {}  # beside the weights' version

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """PyTorch would convert the weights, and lay them out for oneDNN, at every call."""
        if weight not in self._packed or self._packed[weight][0] != weight._version:
            rows = inputs.shape[:-1].numel()
            packed = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), rows)
            self._packed[weight] = weight._version, packed
        operands = inputs.bfloat16(), self._packed[weight][1], bias
        return torch.ops.mkldnn._linear_pointwise(*operands, "none", [], "")

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        given: Sequence[Any] = (),
        options: dict[str, Any] | None = None,
    ) -> Any:
        options = options or {}
        if function is functional.linear and not options and isinstance(given[1], nn.Parameter):
            return self._linear(*given)
        if function is functional.gelu:  # its tanh form is slower, and differs by 0.0005 at most
            return function(given[0])
        is_attention = function is functional.scaled_dot_product_attention and len(given) == 3
        if is_attention and _is_plain(options) and given[1].shape[-2] <= MOST_TOKENS:
            return _attention(*given, **options)
        if function is functional.multi_head_attention_forward:
            # On strided tokens, it would copy its weights for each one.
            given = *(tokens.contiguous() for tokens in given[:3]), *given[3:]
        return function(*given, **options)


def suits(device: torch.device) -> bool:
    return device.type == "cpu" and has_bfloat16(device)


def quick_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """For passes in bfloat16, without gradients. Keep it, since it holds the packed weights."""
    return _QuickKernels() if suits(device) else nullcontext()
