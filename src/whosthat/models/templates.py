"""Heads that store the training outlines, and answer with the nearest one or its mirror image."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.imaging.noise import add_noise
from whosthat.imaging.preprocess import to_input
from whosthat.models.classifier import Classifier, Examples, Head, input_batches

FREQUENCIES = 16  # in each direction. 20 add one point under the hardest noise, and 12 lose two
NOISE_SAMPLES = 1000
# Similarities differ by hundredths; these spread them into usable logits.
CORRELATION_SCALE, LIKELIHOOD_SCALE = 100.0, 20.0


def best_of_each(similarities: Tensor, labels: Tensor, classes: int, floor: float = 0) -> Tensor:
    """(batch, references) to (batch, classes), given each reference's label."""
    lowest = similarities.new_full((similarities.shape[0], classes), floor)
    return lowest.scatter_reduce(1, labels.expand_as(similarities), similarities, "amax")


def _normalised(images: Tensor) -> Tensor:
    flat = images.flatten(1)
    return functional.normalize(flat - flat.mean(dim=1, keepdim=True), dim=1)


class Correlation(Head):
    """The baseline that learns nothing."""

    references: Tensor
    targets: Tensor
    unit_references: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.remember([torch.empty(0, 1)], torch.empty(0, dtype=torch.long))
        self.register_load_state_dict_post_hook(Correlation._prepare)

    def _prepare(self, *_: object) -> None:
        unit = _normalised(self.references.float())
        self.register_buffer("unit_references", unit, persistent=False)

    def remember(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        references = [(batch * 127).round().to(torch.int8) for batch in batches]
        self.register_buffer("references", torch.cat(references))
        self.register_buffer("targets", targets)
        self._prepare()

    def fit(self, examples: Examples) -> None:
        self.remember(examples.features(examples.originals), examples.targets(examples.originals))

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        correlations = torch.maximum(
            _normalised(features) @ self.unit_references.T,
            _normalised(features.flip(-1)) @ self.unit_references.T,
        )  # (batch, references)
        return CORRELATION_SCALE * best_of_each(correlations, self.targets, self.classes, -1)


class Matcher(Head):
    """Matching that knows the noise: each spatial frequency counts by how well it survives.

    Occlusions drown the lowest frequencies and grain the highest, but plain correlation trusts all.
    """

    cosines: Tensor
    trust: Tensor
    survival: Tensor
    references: Tensor
    owners: Tensor  # each reference's label

    def __init__(self, classes: int, image_size: int) -> None:
        super().__init__()
        self.classes = classes
        angles = (
            torch.arange(FREQUENCIES)[:, None]
            * (torch.arange(image_size) + 0.5)
            * math.pi
            / image_size
        )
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

    def fit(self, examples: Examples) -> None:
        rng, hardest = np.random.default_rng(examples.recipe.seed), [*examples.tiers.values()][-1]
        rows = examples.originals
        clean = examples.dataset.pixels(rng.choice(rows, NOISE_SAMPLES))
        noisy = np.stack([add_noise(pixels, hardest, rng) for pixels in clean])
        self.learn_noise(torch.from_numpy(to_input(clean)), torch.from_numpy(to_input(noisy)))
        batches = map(torch.from_numpy, input_batches(examples.dataset, rows))
        self.remember(batches, examples.targets(rows))

    def scores(self, images: Tensor, references: Tensor, labels: Tensor, classes: int) -> Tensor:
        """(batch, classes): grows as the log-likelihood of a class's best template does."""
        query = functional.normalize(self._spectrum(images) * self.trust)
        # Mirroring only flips the sign of the odd horizontal frequencies.
        even, odd = (query[:, part::2] @ references[:, part::2].T for part in (0, 1))
        return -torch.log(1.05 - best_of_each(even + odd.abs(), labels, classes).square())

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return LIKELIHOOD_SCALE * self.scores(images, self.references, self.owners, self.classes)


def template(classes: int, image_size: int) -> Classifier:
    """Half the resolution scores as well on validation data, in a quarter of the time."""
    return Classifier(nn.AvgPool2d(2), Correlation(classes))


def matcher(classes: int, image_size: int) -> Classifier:
    return Classifier(nn.Identity(), Matcher(classes, image_size))
