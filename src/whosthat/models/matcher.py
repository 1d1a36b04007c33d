"""Template matching that knows the noise: each spatial frequency counts by how well it survives.

Occlusions drown the lowest frequencies and grain the highest, but plain correlation trusts all.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

FREQUENCIES = 16  # in each direction. 20 add one point under the hardest noise, and 12 lose two
SHARPNESS = 20.0


def best_of_each(similarities: Tensor, owners: Tensor, classes: int) -> Tensor:
    """(batch, references) to (batch, classes), and no lower than 0."""
    floor = similarities.new_zeros(similarities.shape[0], classes)
    return floor.scatter_reduce(1, owners.expand_as(similarities), similarities, "amax")


class Matcher(nn.Module):
    cosines: Tensor
    trust: Tensor
    survival: Tensor
    references: Tensor
    owners: Tensor

    def __init__(self, classes: int, side: int) -> None:
        super().__init__()
        self.classes = classes
        angles = torch.arange(FREQUENCIES)[:, None] * (torch.arange(side) + 0.5) * math.pi / side
        self.register_buffer("cosines", functional.normalize(angles.cos()), persistent=False)
        self.register_buffer("trust", torch.ones(FREQUENCIES**2))
        self.register_buffer("survival", torch.ones(FREQUENCIES**2))
        self.register_buffer("references", torch.empty(0, FREQUENCIES**2))
        self.register_buffer("owners", torch.empty(0, dtype=torch.long))

    def _spectrum(self, images: Tensor) -> Tensor:
        return (self.cosines @ images[:, 0] @ self.cosines.T).flatten(1)

    def learn_noise(self, clean: Tensor, noisy: Tensor) -> None:
        before, after = self._spectrum(clean), self._spectrum(noisy)
        survival = (before * after).sum(0) / before.square().sum(0).clamp(min=1e-6)
        self.trust = ((after - survival * before).square().mean(0) + 1e-6).rsqrt()
        self.trust[0] = 0  # brightness says nothing
        self.survival = survival.clamp(min=0)

    def reference_of(self, clean: Tensor) -> Tensor:
        return functional.normalize(self._spectrum(clean) * self.survival * self.trust)

    def remember(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        self.references, self.owners = torch.cat([*map(self.reference_of, batches)]), targets

    def evidence(self, images: Tensor, references: Tensor, owners: Tensor, classes: int) -> Tensor:
        """(batch, classes): grows as the log-likelihood of a class's best template does."""
        query = functional.normalize(self._spectrum(images) * self.trust)
        # Mirroring only flips the sign of the odd horizontal frequencies.
        even, odd = (query[:, part::2] @ references[:, part::2].T for part in (0, 1))
        return -torch.log(1.05 - best_of_each(even + odd.abs(), owners, classes).square())

    def forward(self, images: Tensor) -> Tensor:
        return SHARPNESS * self.evidence(images, self.references, self.owners, self.classes)
