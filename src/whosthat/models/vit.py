"""The silhouette pilot's ViT: 952,321 parameters for 1,025 classes at 96 pixels."""

import torch
from torch import Tensor, nn

PATCH, WIDTH, HEADS, MLP_WIDTH, DEPTH, DROPOUT = 12, 128, 4, 512, 4, 0.1


class PilotViT(nn.Module):
    def __init__(self, classes: int, side: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, PATCH, stride=PATCH)
        self.positions = nn.Parameter(0.02 * torch.randn(1, (side // PATCH) ** 2, WIDTH))
        blocks = [
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, MLP_WIDTH, DROPOUT, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(DEPTH)
        ]
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, classes)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.patches(images).flatten(2).transpose(1, 2)  # (batch, patches, WIDTH)
        return self.head(self.blocks(tokens + self.positions).mean(dim=1))
