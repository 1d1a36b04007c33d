"""The plain CNNs: the silhouette pilot's, `swift`, and the colour study's."""

import math
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from whosthat.models.classifier import Classifier, LinearHead

Tones = Literal["colour", "grey", "binary"]
LUMA = (0.299, 0.587, 0.114)
STEM = 32


def convolution(before: int, after: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    """With batch normalisation and a ReLU."""
    layer = nn.Conv2d(before, after, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return [layer, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]


def pilot_cnn(classes: int, image_size: int) -> Classifier:
    """The pilot gives 1,536,449 parameters but not every width; these give 1,534,865."""
    widths, hidden, layers = (1, 32, 64, 128, 256), 344, list[nn.Module]()
    for before, after in pairwise(widths):
        layers += [*convolution(before, after), nn.MaxPool2d(2)]
    size = image_size // 2 ** (len(widths) - 1)
    pooled = min(3, size)
    encoder = nn.Sequential(
        *layers,
        # Adaptive pooling would do the same, but has no deterministic gradient on a GPU.
        nn.AvgPool2d(size - (pooled - 1) * (size // pooled), size // pooled),
        nn.Flatten(),
        nn.Linear(widths[-1] * pooled**2, hidden),
        nn.ReLU(),
        nn.Dropout(0.1),
    )
    return Classifier(encoder, LinearHead(hidden, classes))


def swift(classes: int, image_size: int) -> Classifier:
    """Made for two cores: its first layer already works at a quarter of the resolution."""
    layers, width, size, hidden = convolution(1, STEM, 4, 4), STEM, image_size // 4, 256
    for next_width, stride in ((64, 2), (64, 1), (128, 2), (128, 1), (256, 2)):
        layers += convolution(width, next_width, stride=stride)
        width, size = next_width, math.ceil(size / stride)
    encoder = nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(width * size**2, hidden, bias=False),
        nn.BatchNorm1d(hidden),
        nn.ReLU(inplace=True),
    )
    return Classifier(encoder, LinearHead(hidden, classes))


class ShallowEncoder(nn.Module):
    luma: Tensor

    def __init__(self, tones: Tones) -> None:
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
        )

    def forward(self, images: Tensor) -> Tensor:
        images = (images + 1) / 2
        if self.tones != "colour":
            images = (images * self.luma).sum(dim=1, keepdim=True)
        if self.tones == "binary":  # between two possible values, so no rounding can tip a pixel
            images = (images > 127.5005 / 255).to(images.dtype)
        return self.layers(images)


def shallow(classes: int, image_size: int, tones: Tones = "colour") -> Classifier:
    """The colour study's: two convolutions and a dense layer. It also sees grey, or two tones."""
    model = Classifier(ShallowEncoder(tones), LinearHead(128 * (image_size // 4) ** 2, classes))
    for layer in model.modules():  # as Keras starts them
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model
