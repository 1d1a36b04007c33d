"""Models by name. A new one is a function of (classes, side) and an entry in one of the tables."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import Any

from torch import nn

from whosthat.errors import WhosthatError
from whosthat.models.cnn import pilot_cnn
from whosthat.models.dinov2 import SILHOUETTE_SIDE, Dinov2
from whosthat.models.matcher import Matcher
from whosthat.models.normalising import Normalising
from whosthat.models.scout import Scout
from whosthat.models.shallow import Shallow
from whosthat.models.swift import swift
from whosthat.models.template import Template
from whosthat.models.vit import PilotViT

MODELS: dict[str, Callable[[int, int], nn.Module]] = {
    "template": Template,
    "cnn": pilot_cnn,
    "vit": PilotViT,
    "swift": swift,
    "matcher": Matcher,
    "scout-small": partial(Scout, stages=((48, 0), (96, 0), (128, 0)), pools=False),
    "scout": partial(Scout, stages=((64, 2), (128, 2), (256, 1))),
    "scout-large": partial(Scout, stages=((96, 2), (192, 2), (320, 2))),
    "dinov2": lambda classes, side: Dinov2(classes, SILHOUETTE_SIDE),
}
COLOUR_MODELS: dict[str, Callable[[int, int], nn.Module]] = {
    "shallow": Shallow,
    "shallow-grey": partial(Shallow, tones="grey"),
    "shallow-binary": partial(Shallow, tones="binary"),
    "dinov2": Dinov2,
}


def require_known(name: str, colour: bool = False) -> None:
    own = COLOUR_MODELS if colour else MODELS
    if name in own:
        return
    import timm  # takes seconds, and most runs do without it

    if not timm.is_model(name.removeprefix("timm/")):
        close = get_close_matches(name.lower(), [*own, *timm.list_models()], n=1)
        hint = f" Did you mean `{close[0]}`?" if close else ""
        raise WhosthatError(
            f"unknown model `{name}`.{hint} Choose {', '.join(own)}, or a timm model's name."
        )


def _timm_model(name: str, classes: int, side: int, pretrained: bool, colour: bool) -> nn.Module:
    import timm

    require_known(name, colour)
    name, channels = name.removeprefix("timm/"), 3 if colour else 1
    try:
        facts = timm.get_pretrained_cfg(name)
        size: dict[str, Any] = {"img_size": side} if facts and facts.fixed_input_size else {}
        model = timm.create_model(name, pretrained, num_classes=classes, in_chans=channels, **size)
    except Exception as error:  # timm and the hub client have no common exception
        raise WhosthatError(f"timm could not make `{name}` for {side} pixels: {error}") from error
    return nn.Sequential(Normalising(facts.mean, facts.std), model) if colour and facts else model


def build_model(
    name: str, classes: int, side: int, pretrained: bool = False, colour: bool = False
) -> nn.Module:
    own = COLOUR_MODELS if colour else MODELS
    if name not in own:
        return _timm_model(name, classes, side, pretrained, colour)
    model = own[name](classes, side)
    if pretrained:
        if not isinstance(model, Dinov2):
            raise WhosthatError(f"`{name}` has no pretrained weights.")
        model.load_pretrained()
    return model
