"""A backbone under the head that suits it.

This is apart from `backbone.py`, since any change to that file empties the feature cache.
"""

from typing import Any

import torch
from torch import Tensor, nn

from whosthat.errors import WhosthatError
from whosthat.hub import explaining
from whosthat.models.backbone import BackboneSpec, build_backbone
from whosthat.models.classifier import Classifier, Head, LinearHead
from whosthat.models.kernel import KernelHead
from whosthat.models.names import NamesHead
from whosthat.models.ridge import RidgeHead
from whosthat.models.scout import Embedding, Prototypes


class _Passing(Head):
    """For the few timm models whose own classifier is more than one linear layer."""

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return features


def _detached_head(network: Any) -> Head:
    """timm knows how each family's classifier starts, so it is moved out and not made anew."""
    layer = network.get_classifier()
    if type(layer) is not nn.Linear:
        return _Passing()
    path = next(path for path, module in network.named_modules() if module is layer)
    network.set_submodule(path, nn.Identity())
    head = LinearHead(layer.in_features, layer.out_features, layer.bias is not None)
    head.load_state_dict(layer.state_dict())
    return head


def backbone_classifier(
    name: str, spec: BackboneSpec, classes: int, channels: int, pretrained: bool = False
) -> Classifier:
    has_own_head = not (spec.config or spec.frozen) and spec.head == "plain"
    with explaining(f"make `{name}` for {spec.size} pixels"):
        encoder = build_backbone(name, spec, classes * has_own_head, channels, pretrained)
        if has_own_head:
            return Classifier(encoder, _detached_head(encoder.network))
        with torch.no_grad():
            probe = torch.linspace(-1, 1, spec.size).expand(2, channels, spec.size, -1)
            first, second = encoder.eval()(probe)
        if not torch.allclose(first, second, atol=1e-3):  # as a masked autoencoder's do
            raise WhosthatError(f"`{name}` gives other features for the same image each time.")
        width = len(first)
        if spec.head == "prototypes":
            return Classifier(Embedding(encoder, width), Prototypes(classes, width))
        heads = {"names": NamesHead, "kernel": KernelHead}
        head = heads.get(spec.head, RidgeHead if spec.frozen else LinearHead)
        return Classifier(encoder, head(width, classes))
