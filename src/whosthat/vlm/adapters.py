"""Low-rank adapters on a decoder's blocks, through peft."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from whosthat.cache import Arrays
from whosthat.config.vlm import Teaching
from whosthat.storage import Bundle
from whosthat.vlm.model import Vlm, require_layer

PROJECTIONS = ("v_proj", "o_proj", "out_proj", "up_proj", "down_proj")


def attach_adapter(vlm: Vlm, settings: Teaching) -> Any:
    """It changes `vlm` in place, and starts at zero."""
    from peft import LoraConfig, get_peft_model

    first, last = settings.layers
    require_layer(last, len(vlm.decoder.layers))
    require_layer(first, last)
    targets = [
        f"layers.{layer}.{name}"
        for layer in range(first - 1, last)
        for name, _ in vlm.decoder.layers[layer].named_modules()
        if name.endswith(PROJECTIONS)
    ]
    torch.manual_seed(settings.seed)
    config = LoraConfig(r=settings.rank, lora_alpha=settings.rank, target_modules=targets)
    return get_peft_model(vlm.decoder, config)


def _trained(vlm: Vlm) -> list[Tensor]:
    return [weights for weights in vlm.decoder.parameters() if weights.requires_grad]


def adapter_weights(vlm: Vlm) -> Arrays:
    """End to end, in the order of the decoder's modules."""
    return {"weights": parameters_to_vector(_trained(vlm)).detach().cpu().numpy()}


def merge_adapter(vlm: Vlm, stored: Bundle) -> None:
    """Into the weights, so that hooks find the plain modules."""
    adapted = attach_adapter(vlm, Teaching(**stored.facts["params"]))
    vector_to_parameters(torch.tensor(stored.array("weights"), device=vlm.device), _trained(vlm))
    adapted.merge_and_unload()
    vlm.network.eval().requires_grad_(False)
