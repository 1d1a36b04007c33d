"""Any image model of timm or transformers, by name, as an encoder.

A frozen one is read at every block, since the early ones keep the colours that the late ones have
learnt to ignore.
"""

import copy
import inspect
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.config.training import OWN_MODELS, Recipe
from whosthat.errors import WhosthatError
from whosthat.hub import explaining, pinned_revision, quiet_transformers

DINOV2, DINOV2_SIZE = "vit_small_patch14_dinov2.lvd142m", 112


@dataclass(frozen=True)
class BackboneSpec:
    """All that is needed to build the network again, without a download."""

    size: int  # to which images are scaled
    frozen: bool
    mean: Sequence[float]
    std: Sequence[float]
    config: dict[str, Any] | None = None  # that of a transformers model
    revision: str | None = None  # the commit of its pretrained weights
    # `plain` is a ridge regression if the network is frozen, and else a linear layer.
    head: Literal["plain", "kernel", "prototypes", "names"] = "plain"


def _timm_name(name: str) -> str:
    return DINOV2 if name == "dinov2" else name.removeprefix("timm/")


def describe_backbone(recipe: Recipe, size: int | None = None) -> BackboneSpec:
    """Without a `size`, the backbone takes the one that it was trained at."""
    import timm

    name, frozen = recipe.model, recipe.frozen
    asked = (head for head in ("names", "prototypes", "kernel") if getattr(recipe, head))
    head: Any = "plain" if recipe.tune_blocks else next(asked, "plain")
    if timm.is_model(_timm_name(name)):
        with explaining(f"find `{name}` in timm"):
            facts = timm.get_pretrained_cfg(_timm_name(name)) or timm.models.PretrainedCfg()
        if recipe.names:
            raise WhosthatError(f"`names` needs a model with a text tower, and `{name}` has none.")
        own_size = DINOV2_SIZE if name == "dinov2" else facts.input_size[-1]
        source = recipe.pretrained and facts.hf_hub_id
        revision = pinned_revision(source, recipe.revision) if source else None
        return BackboneSpec(size or own_size, frozen, facts.mean, facts.std, None, revision, head)
    if "/" not in name.removeprefix("timm/"):
        own = [*OWN_MODELS[recipe.task], "dinov2"]
        close = get_close_matches(_timm_name(name).lower(), [*own, *timm.list_models()], n=1)
        hint = f" Did you mean `{close[0]}`?" if close else ""
        raise WhosthatError(
            f"unknown model `{name}`.{hint} Choose {', '.join(own)}, a timm model's name, "
            "or an image model on Hugging Face."
        )
    library, revision = quiet_transformers(), pinned_revision(name, recipe.revision)
    with explaining(f"load the image model `{name}`"):
        whole = library.AutoConfig.from_pretrained(name, revision=revision)
        steps = library.AutoImageProcessor.from_pretrained(name, revision=revision).to_dict()
        sizes = (steps.get("do_center_crop") and steps["crop_size"]) or steps["size"]
        size = size or sizes.get("height") or sizes["shortest_edge"]
        config = getattr(whole, "vision_config", whole).to_dict()
        for key in ("_name_or_path", "transformers_version", "id2label", "label2id", "dtype"):
            config.pop(key, None)
        mean, std = steps["image_mean"], steps["image_std"]
        return BackboneSpec(size, frozen, mean, std, config, revision, head)


def in_whole_patches(name: str, spec: BackboneSpec) -> BackboneSpec:
    """A vision transformer would drop what is left over, at the right and at the bottom."""
    named = re.search(r"patch(\d+)", _timm_name(name))
    patch = spec.config.get("patch_size") if spec.config else named and int(named[1])
    return replace(spec, size=-(-spec.size // patch) * patch) if isinstance(patch, int) else spec


class Backbone(nn.Module):
    """A library's network, behind the size and the normalisation that it expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, spec: BackboneSpec, normalises: bool = True) -> None:
        super().__init__()
        self.network: Any = network
        self.size, self.normalises = spec.size, normalises
        self.reads_blocks = spec.frozen and spec.head != "names"
        self.early_size: int | None = None  # while an early epoch trains, and is validated
        # Our inputs run from -1 to 1. Three channels also spread a grey image over them.
        self.register_buffer("mean", 2 * torch.tensor(spec.mean).view(-1, 1, 1) - 1, False)
        self.register_buffer("std", 2 * torch.tensor(spec.std).view(-1, 1, 1), False)

    def extra_repr(self) -> str:
        return f"size={self.size}, reads_blocks={self.reads_blocks}"

    def prepared(self, images: Tensor) -> Tensor:
        size = self.early_size or self.size
        if images.shape[-1] != size:
            images = functional.interpolate(images, (size, size), mode="bilinear")
        return (images - self.mean) / self.std if self.normalises else images

    def pooled(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def hidden_states(self, inputs: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """What leaves each block, as tokens or as a map, and the network's pooled output."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        if not self.reads_blocks:
            return self.pooled(self.prepared(images))
        states, pooled = self.hidden_states(self.prepared(images))
        blocks = list(map(_as_tokens, states))
        memberships = {int(tokens.shape[1]): tokens for tokens in blocks}
        memberships = {count: _memberships(tokens) for count, tokens in memberships.items()}
        features = [_summaries(t, memberships[int(t.shape[1])]).flatten(1) for t in blocks]
        has_class_token = any(len(rows) == 3 for rows in memberships.values())
        if pooled is not None and not has_class_token:  # else the summaries hold it already
            features.append(pooled.flatten(1))
        return torch.cat(features, dim=1)


def _as_tokens(state: Tensor) -> Tensor:
    return state.flatten(2).mT if state.ndim == 4 else state  # (batch, tokens, width)


def _memberships(tokens: Tensor) -> Tensor:
    """(summaries, tokens): the class token if there is one, all patches, and the middle ones."""
    grid = math.isqrt(int(tokens.shape[1]))
    prefix, inner = int(tokens.shape[1]) - grid**2, np.zeros((grid, grid))
    inner[grid // 4 : grid - grid // 4, grid // 4 : grid - grid // 4] = 1
    rows = np.pad([np.ones(grid**2), inner.ravel()], [(0, 0), (prefix, 0)])
    rows = np.vstack([np.eye(1, rows.shape[1]), rows]) if prefix else rows
    return torch.tensor(rows.tolist(), dtype=torch.float32, device=tokens.device)


def _summaries(tokens: Tensor, memberships: Tensor) -> Tensor:
    shares = memberships / memberships.sum(dim=-1, keepdim=True).clamp(min=1)
    return shares @ functional.layer_norm(tokens, tokens.shape[-1:])  # (batch, summaries, width)


class TimmBackbone(Backbone):
    def pooled(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def hidden_states(self, inputs: Tensor) -> tuple[list[Tensor], Tensor | None]:
        if not (forward := getattr(self.network, "forward_intermediates", None)):
            return [], self.network(inputs)
        if _has_class_token(self.network):
            pairs = forward(
                inputs, return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
            )
            return [torch.cat([prefix, patches], dim=1) for patches, prefix in pairs], None
        last, states = forward(inputs)
        return states, self.network.forward_head(last, pre_logits=True)


def _has_class_token(network: Any) -> bool:
    forward = getattr(network, "forward_intermediates", None)
    gives_it = forward and "return_prefix_tokens" in inspect.signature(forward).parameters
    return bool(gives_it and getattr(network, "num_prefix_tokens", 0))


class TransformersBackbone(Backbone):
    def _outputs(self, inputs: Tensor, **options: bool) -> Any:
        if "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters:
            options["interpolate_pos_encoding"] = self.size != self.network.config.image_size
        return self.network(pixel_values=inputs, **options)

    def pooled(self, inputs: Tensor) -> Tensor:
        pooled = (outputs := self._outputs(inputs)).get("pooler_output")
        if pooled is None:
            return _as_tokens(outputs.last_hidden_state).mean(dim=1)
        return pooled.flatten(1)

    def hidden_states(self, inputs: Tensor) -> tuple[list[Tensor], Tensor | None]:
        outputs = self._outputs(inputs, output_hidden_states=True)
        return list(outputs.hidden_states[1:]), outputs.get("pooler_output")


class Trunk(nn.Module):
    """A vision transformer as it starts: its summaries, then the tokens that enter its top."""

    def __init__(self, backbone: Any, tuned: int) -> None:
        super().__init__()
        blocks = getattr(backbone.network, "blocks", [])
        if type(backbone.network).__name__ != "VisionTransformer" or not _has_class_token(
            backbone.network
        ):
            raise WhosthatError(
                "`tune_blocks` needs one of timm's vision transformers with a class token, such "
                "as `dinov2`. `frozen: false` tunes the whole of any backbone."
            )
        if tuned > len(blocks):
            raise WhosthatError(f"`tune_blocks` is {tuned}, but there are {len(blocks)} blocks.")
        self.backbone, self.tuned, self.summaries = copy.deepcopy(backbone), tuned, 3 * len(blocks)

    def extra_repr(self) -> str:
        return f"tuned={self.tuned}"

    def forward(self, images: Tensor) -> Tensor:
        first, entering = self.backbone.network.blocks[-self.tuned], list[Tensor]()
        with first.register_forward_pre_hook(lambda _, given: entering.append(given[0])):
            summaries = self.backbone(images).unflatten(1, (self.summaries, -1))
        return torch.cat([summaries, *entering], dim=1).half()  # the tokens take much room


class TopBlocks(nn.Module):
    """The blocks that are tuned, which it shares with the backbone. Takes a `Trunk`'s output."""

    def __init__(self, backbone: Any, trunk: Trunk, patch_share: float) -> None:
        super().__init__()
        self.blocks = backbone.network.blocks[-trunk.tuned :]
        self.summaries, self.patch_share = trunk.summaries, patch_share

    def _some_tokens(self, tokens: Tensor) -> Tensor:
        """Training on some of the patches is quicker, and stands in for augmentation."""
        draws = torch.rand(tokens.shape[:2], device=tokens.device)
        draws[:, 0] = -1  # the class token always stays
        return draws.argsort(dim=1)[:, : 1 + math.ceil(self.patch_share * (draws.shape[1] - 1))]

    def forward(self, stored: Tensor) -> Tensor:
        summaries = [stored[:, : self.summaries - 3 * len(self.blocks)]]
        memberships = _memberships(tokens := stored[:, self.summaries :])
        if self.training:
            kept = self._some_tokens(tokens)
            tokens = tokens.take_along_dim(kept[..., None], dim=1)
            memberships = memberships[:, kept].transpose(0, 1)
        for block in self.blocks:
            tokens = block(tokens)
            summaries.append(_summaries(tokens, memberships))
        return torch.cat(summaries, dim=1).flatten(1)


def _timm_network(name: str, spec: BackboneSpec, pretrained: bool, **options: Any) -> Any:
    import timm

    facts = timm.get_pretrained_cfg(name := _timm_name(name))
    if facts and facts.fixed_input_size:
        options["img_size"] = spec.size
    if facts and spec.revision:
        options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{facts.hf_hub_id}@{spec.revision}"}
    return timm.create_model(name, pretrained, **options)


def _transformers_network(
    name: str, config: dict[str, Any], pretrained: bool, revision: str | None
) -> nn.Module:
    library = quiet_transformers()
    settings = library.AutoConfig.for_model(**config)
    if not pretrained:
        return library.AutoModel.from_config(settings)
    network, report = library.AutoModel.from_pretrained(
        name,
        config=settings,
        revision=revision,
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler")):
        raise WhosthatError(f"`{name}` has no weights for {missing[0]}, which would stay random.")
    return network


def build_backbone(
    name: str, spec: BackboneSpec, classes: int, channels: int, pretrained: bool
) -> Backbone:
    """With `classes`, a timm network that is tuned keeps its own last layer."""
    if spec.config:
        network = _transformers_network(name, spec.config, pretrained, spec.revision)
        return TransformersBackbone(network, spec)
    if not spec.frozen:
        network = _timm_network(name, spec, pretrained, num_classes=classes, in_chans=channels)
        return TimmBackbone(network, spec, channels == 3)
    if _has_class_token(network := _timm_network(name, spec, pretrained, num_classes=0)):
        network.norm = nn.Identity()  # no summary passes through it
    return TimmBackbone(network, spec)
