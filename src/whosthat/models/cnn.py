"""The silhouette pilot's CNN.

The pilot gives 1,536,449 parameters for 1,025 classes but not every width; these give 1,534,865.
"""

from itertools import pairwise

from torch import nn

WIDTHS = (1, 32, 64, 128, 256)
POOLED_SIDE, HIDDEN = 3, 344


def pilot_cnn(classes: int, side: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise(WIDTHS):
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    # Adaptive pooling would do the same, but has no deterministic gradient on a GPU.
    side //= 2 ** (len(WIDTHS) - 1)
    pooled = min(POOLED_SIDE, side)
    return nn.Sequential(
        *layers,
        nn.AvgPool2d(side - (pooled - 1) * (side // pooled), side // pooled),
        nn.Flatten(),
        nn.Linear(WIDTHS[-1] * pooled**2, HIDDEN),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(HIDDEN, classes),
    )
