"""The colour study's CNN: two convolutions and one dense layer. It also sees grey, or two tones."""

from typing import Literal

import torch
from torch import Tensor, nn

Tones = Literal["colour", "grey", "binary"]
LUMA = (0.299, 0.587, 0.114)


class Shallow(nn.Module):
    luma: Tensor

    def __init__(self, classes: int, side: int, tones: Tones = "colour") -> None:
        super().__init__()
        self.tones = tones
        self.register_buffer("luma", torch.tensor(LUMA).view(1, 3, 1, 1), persistent=False)
        # Pooling before the ReLU gives the same values for a quarter of the work.
        self.layers = nn.Sequential(
            nn.Conv2d(3 if tones == "colour" else 1, 64, 5, padding=2),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(64, 128, 3, padding=1),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(128 * (side // 4) ** 2, classes),
        )
        for layer in self.layers:  # as Keras starts them
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        images = (images + 1) / 2
        if self.tones != "colour":
            images = (images * self.luma).sum(dim=1, keepdim=True)
        if self.tones == "binary":  # between two possible values, so no rounding can tip a pixel
            images = (images > 127.5005 / 255).to(images.dtype)
        return self.layers(images)
