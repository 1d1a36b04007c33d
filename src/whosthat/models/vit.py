"""The silhouette pilot's ViT: 952,321 parameters for 1,025 classes at 96 pixels."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.models.classifier import Classifier, LinearHead

PATCH, WIDTH, HEADS, MLP_WIDTH, DEPTH, DROPOUT = 12, 128, 4, 512, 4, 0.1


def dropped(values: Tensor, share: float) -> Tensor:
    """Dropout on a CPU, where PyTorch's own draws take a third of this network's step."""
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
    kept = bits.view(np.uint16)[: values.numel()] >= round(share * 2**16)
    mask = torch.from_numpy(kept.view(np.uint8)).view(values.shape).to(values.dtype)
    return values * mask.mul_(1 / (1 - share))


class Block(nn.TransformerEncoderLayer):
    """On a CPU, PyTorch's layer trains its attention in float32 even where bfloat16 is on."""

    def __init__(self, dropout: float = DROPOUT) -> None:
        super().__init__(
            WIDTH, HEADS, MLP_WIDTH, dropout, "gelu", batch_first=True, norm_first=True
        )

    def forward(self, tokens: Tensor) -> Tensor:  # type: ignore[override]
        is_mixed = self.training and torch.is_autocast_enabled("cpu")
        return self.spelt_out(tokens) if is_mixed else super().forward(tokens)

    def spelt_out(self, tokens: Tensor) -> Tensor:
        attention, share = self.self_attn, self.dropout.p
        projected = functional.linear(
            self.norm1(tokens), attention.in_proj_weight, attention.in_proj_bias
        )
        queries, keys, values = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in projected.chunk(3, dim=-1)
        )  # each (batch, HEADS, patches, WIDTH / HEADS)
        weights = (queries * attention.head_dim**-0.5 @ keys.mT).softmax(dim=-1)
        attended = (dropped(weights, share) @ values).transpose(1, 2).flatten(2)
        tokens = tokens + dropped(attention.out_proj(attended), share)
        hidden = dropped(functional.gelu(self.linear1(self.norm2(tokens))), share)
        return tokens + dropped(self.linear2(hidden), share)


class Encoder(nn.Module):
    def __init__(self, image_size: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, PATCH, stride=PATCH)
        self.positions = nn.Parameter(0.02 * torch.randn(1, (image_size // PATCH) ** 2, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH))

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.patches(images).flatten(2).transpose(1, 2)  # (batch, patches, WIDTH)
        return self.blocks(tokens + self.positions).mean(dim=1)


def pilot_vit(classes: int, image_size: int) -> Classifier:
    return Classifier(Encoder(image_size), LinearHead(WIDTH, classes))
