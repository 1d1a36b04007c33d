"""Models by name. A new one is a function of (classes, side) and an entry in `MODELS`."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from torch import nn

from whosthat.errors import WhosthatError
from whosthat.models.cnn import pilot_cnn
from whosthat.models.swift import swift
from whosthat.models.template import Template
from whosthat.models.vit import PilotViT

MODELS: dict[str, Callable[[int, int], nn.Module]] = {
    "template": Template,
    "cnn": pilot_cnn,
    "vit": PilotViT,
    "swift": swift,
}


def require_known(name: str) -> None:
    if name in MODELS:
        return
    import timm  # takes seconds, and most runs do without it

    if not timm.is_model(name.removeprefix("timm/")):
        close = get_close_matches(name.lower(), [*MODELS, *timm.list_models()], n=1)
        hint = f" Did you mean `{close[0]}`?" if close else ""
        raise WhosthatError(
            f"unknown model `{name}`.{hint} Choose {', '.join(MODELS)}, or a timm model's name."
        )


def _timm_model(name: str, classes: int, side: int, pretrained: bool) -> nn.Module:
    import timm

    require_known(name)
    name = name.removeprefix("timm/")
    try:
        fixed_size = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        size: dict[str, Any] = {"img_size": side} if fixed_size else {}
        return timm.create_model(name, pretrained, num_classes=classes, in_chans=1, **size)
    except Exception as error:  # timm and the hub client have no common exception
        raise WhosthatError(f"timm could not make `{name}` for {side} pixels: {error}") from error


def build_model(name: str, classes: int, side: int, pretrained: bool = False) -> nn.Module:
    if name not in MODELS:
        return _timm_model(name, classes, side, pretrained)
    if pretrained:
        raise WhosthatError(f"`{name}` has no pretrained weights; only timm's models have.")
    return MODELS[name](classes, side)
