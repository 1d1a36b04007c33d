"""A residual CNN that pools over position, and names a species by the angle to its prototype.

Pooling lets a limb move, but takes longer to learn. With angles, a new species needs only
one more prototype.
"""

import math

from torch import Tensor, nn
from torch.nn import functional

STEM, FEATURES, EMBEDDING, SCALE = 32, 1024, 256, 16.0
Stages = tuple[tuple[int, int], ...]  # width, and convolutions after the one that halves the side


def _convolution(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, stride, padding, bias=False), nn.BatchNorm2d(after)
    )


class Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.branch = _convolution(width, width)
        for _ in range(depth - 1):
            self.branch.extend([nn.ReLU(inplace=True), *_convolution(width, width)])

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features), inplace=True)


class Scout(nn.Module):
    def __init__(self, classes: int, side: int, stages: Stages, pools: bool = True) -> None:
        super().__init__()
        layers, width = [*_convolution(1, STEM, 4, 4), nn.ReLU(inplace=True)], STEM
        side //= 4
        for next_width, depth in stages:
            layers += [*_convolution(width, next_width, stride=2), nn.ReLU(inplace=True)]
            layers += [Residual(next_width, depth)] if depth else []
            width, side = next_width, math.ceil(side / 2)
        if pools:
            layers += [*_convolution(width, FEATURES, 1), nn.ReLU(inplace=True)]
        self.body, self.pools = nn.Sequential(*layers), pools
        self.neck = nn.Sequential(
            nn.Linear(FEATURES if pools else width * side**2, EMBEDDING, bias=False),
            nn.BatchNorm1d(EMBEDDING),
        )
        self.head = nn.Linear(EMBEDDING, classes, bias=False)

    def embed(self, images: Tensor) -> Tensor:
        features = self.body(images)
        features = features.amax(dim=(2, 3)) if self.pools else features.flatten(1)
        return functional.normalize(self.neck(features).float())

    def prototypes(self) -> Tensor:
        return functional.normalize(self.head.weight)

    def forward(self, images: Tensor) -> Tensor:
        return SCALE * self.embed(images) @ self.prototypes().T
