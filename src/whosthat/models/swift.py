"""A CNN made for two cores: its first layer already works at a quarter of the resolution."""

import math

from torch import nn

STEM, HIDDEN = 32, 256
STAGES = ((64, 2), (64, 1), (128, 2), (128, 1), (256, 2))  # width, stride


def _block(before: int, after: int, kernel: int, stride: int, padding: int) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, kernel, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]


def swift(classes: int, side: int) -> nn.Module:
    layers, width, side = _block(1, STEM, 4, 4, 0), STEM, side // 4
    for next_width, stride in STAGES:
        layers += _block(width, next_width, 3, stride, 1)
        width, side = next_width, math.ceil(side / stride)
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(width * side**2, HIDDEN, bias=False),
        nn.BatchNorm1d(HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, classes),
    )
