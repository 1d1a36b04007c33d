"""DINOv2-small, with a linear head on what every block sees.

The early blocks keep the colours that the late ones have learnt to ignore.
"""

import math

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from whosthat.errors import WhosthatError
from whosthat.models.normalising import Normalising

WEIGHTS = "facebook/dinov2-small"
DEPTH, WIDTH, PATCH = 12, 384, 14
SILHOUETTE_SIDE = 112  # silhouettes are scaled to this
EACH = 3  # summaries of a block: its class token, the mean of its patches, and of the middle ones
SUMMARIES = EACH * DEPTH
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
}


def _memberships(grid: int) -> Tensor:
    """(EACH, tokens): which tokens each summary takes."""
    inner = torch.zeros(grid, grid)
    inner[grid // 4 : grid - grid // 4, grid // 4 : grid - grid // 4] = 1
    return torch.block_diag(torch.ones(1, 1), torch.stack([torch.ones(grid**2), inner.flatten()]))


def _summaries(tokens: Tensor, memberships: Tensor) -> Tensor:
    shares = memberships / memberships.sum(dim=-1, keepdim=True).clamp(min=1)
    return shares @ functional.layer_norm(tokens, (WIDTH,))  # (batch, EACH, WIDTH)


class Head(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(SUMMARIES * WIDTH))
        self.register_buffer("spread", torch.ones(SUMMARIES * WIDTH))
        self.dropout = nn.Dropout(0.5)
        self.linear = nn.Linear(SUMMARIES * WIDTH, classes, bias=False)

    def forward(self, summaries: Tensor) -> Tensor:
        return self.linear(self.dropout((summaries.flatten(1) - self.centre) / self.spread))


class Dinov2(nn.Module):
    memberships: Tensor

    def __init__(self, classes: int, side: int) -> None:
        super().__init__()
        import timm  # takes seconds, and most runs do without it

        self.normalise, self.side = Normalising(IMAGENET_MEAN, IMAGENET_STD), side
        vit = timm.create_model("vit_small_patch14_dinov2", img_size=side, num_classes=0)
        self.patch_embed: nn.Module = vit.get_submodule("patch_embed")
        self.cls_token, self.pos_embed = map(vit.get_parameter, ("cls_token", "pos_embed"))
        self.blocks = nn.ModuleList(vit.get_submodule("blocks").children())
        self.head = Head(classes)
        self.register_buffer("memberships", _memberships(side // PATCH), persistent=False)

    def load_pretrained(self) -> None:
        from timm.layers import resample_abs_pos_embed

        try:
            published = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
        except Exception as error:  # the hub client has no common exception
            raise WhosthatError(
                f"could not download {WEIGHTS} from Hugging Face ({type(error).__name__}). "
                "Check your connection, then run it again."
            ) from error
        weights = {}
        for name, tensor in published.items():
            if ".query." in name:
                parts = [name.replace("query", part) for part in ("query", "key", "value")]
                tensor = torch.cat([published[part] for part in parts])
            for theirs, ours in TIMM_NAMES.items():
                name = name.replace(theirs, ours)
            weights[name] = tensor
        grid = [self.side // PATCH] * 2
        weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid)
        own = self.state_dict()
        self.load_state_dict(own | {n: weights[n] for n in own if not n.startswith("head.")})

    def activations(self, images: Tensor, tuned: int = 0) -> Tensor:
        """All the summaries, and after them the tokens that enter the last `tuned` blocks."""
        if images.shape[-1] != self.side:
            images = functional.interpolate(images, (self.side, self.side), mode="bilinear")
        patches = self.patch_embed(self.normalise(images))
        tokens = torch.cat([self.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        tokens, summaries, entering = tokens + self.pos_embed, [], []
        for number, block in enumerate(self.blocks):
            if number == DEPTH - tuned:
                entering.append(tokens)
            tokens = block(tokens)
            summaries.append(_summaries(tokens, self.memberships))
        return torch.cat(summaries + entering, dim=1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.activations(images))


class Top(nn.Module):
    """The last blocks and the head of a `Dinov2`, whose weights it shares. Takes `activations`."""

    def __init__(self, whole: Dinov2, tuned: int, patch_share: float) -> None:
        super().__init__()
        self.blocks, self.head = whole.blocks[DEPTH - tuned :], whole.head
        self.memberships, self.patch_share = whole.memberships, patch_share

    def _some_tokens(self, tokens: Tensor) -> Tensor:
        """Training on some of the patches is quicker, and stands in for augmentation."""
        lots = torch.rand(tokens.shape[:2], device=tokens.device)
        lots[:, 0] = -1  # the class token always stays
        return lots.argsort(dim=1)[:, : 1 + math.ceil(self.patch_share * (lots.shape[1] - 1))]

    def forward(self, activations: Tensor) -> Tensor:
        summaries = [activations[:, : SUMMARIES - EACH * len(self.blocks)]]
        tokens, memberships = activations[:, SUMMARIES:], self.memberships
        if self.training:
            kept = self._some_tokens(tokens)
            tokens = tokens.take_along_dim(kept[..., None], dim=1)
            memberships = memberships[:, kept].transpose(0, 1)
        for block in self.blocks:
            tokens = block(tokens)
            summaries.append(_summaries(tokens, memberships))
        return self.head(torch.cat(summaries, dim=1))
