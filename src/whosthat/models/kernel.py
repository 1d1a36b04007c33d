"""Kernel ridge regression on a frozen backbone's features, with its penalty cross-validated.

On TrashNet it makes a quarter fewer mistakes than a linear head, so half of the pixels will do.
Nyström's method keeps its size fixed, and its time linear in the number of pictures.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whosthat.models.classifier import Examples, Head
from whosthat.models.ridge import LOGIT_SCALE, NEW_LOGIT, ROWS_AT_ONCE

COMPONENTS, LANDMARKS = 384, 4096
GAMMA = 0.4  # for features of total variance 1
PENALTIES, FOLDS = (0.03, 0.2, 1), 5  # clean labels want the first, and noisy ones the last
JITTER = 1e-3  # copies among the landmarks make their kernel singular
SAMPLED = 2000  # features, at most, that an enrolled class is matched on


def kernel(points: Tensor, landmarks: Tensor) -> Tensor:
    lengths = points.square().sum(dim=1, keepdim=True) + landmarks.square().sum(dim=1)
    return torch.exp(GAMMA * (2 * points @ landmarks.T - lengths))


def _sample(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


@dataclass(frozen=True)
class Projection:
    """Standardises features, and takes their principal components."""

    centre: Tensor
    spread: Tensor
    components: Tensor

    @classmethod
    def of(cls, features: Tensor, most: int = COMPONENTS) -> "Projection":
        spread, centre = torch.std_mean(features, dim=0, correction=0)
        spread = (spread + 1e-3) * features.shape[1] ** 0.5
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            count = min(most, *features.shape)
            *_, components = torch.svd_lowrank((features - centre).div_(spread), count, niter=1)
        return cls(centre, spread, components.contiguous())

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread @ self.components


@dataclass(frozen=True)
class KernelRidge:
    landmarks: Tensor
    weights: Tensor  # (landmarks, classes)
    out_of_fold: Tensor  # each point's scores, from a fit without its group


def fit_kernel_ridge(
    points: Tensor, targets: Tensor, classes: int, groups: np.ndarray, most: int = LANDMARKS
) -> KernelRidge:
    """Classes count alike, as they do in the macro score. Copies share a group, and so a fold."""
    points, counts = points.double(), targets.bincount(minlength=classes).double()
    importance = (counts[counts > 0].mean() / counts)[targets, None]
    landmarks = points[_sample(len(points), most)]
    prior = kernel(landmarks, landmarks) + JITTER * torch.eye(len(landmarks))
    members = np.unique(groups, return_inverse=True)[1]
    places = np.random.default_rng(0).permutation(members.max() + 1)[members] % FOLDS
    folds = [
        torch.from_numpy(np.flatnonzero(places == fold)).split(ROWS_AT_ONCE)
        for fold in np.unique(places)
    ]

    def sums(pieces: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        gram, right = torch.zeros_like(prior), prior.new_zeros(len(prior), classes)
        for rows in pieces:
            values = kernel(points[rows], landmarks)
            gram.addmm_(weighted := (importance[rows] * values).T, values)
            right.addmm_(weighted, functional.one_hot(targets[rows], classes).double())
        return gram, right

    def solved(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
        return torch.cholesky_solve(right, torch.linalg.cholesky(gram.add(prior, alpha=penalty)))

    grams, rights = zip(*map(sums, folds), strict=True)
    gram, right = (sum(each[1:], each[0]) for each in (grams, rights))
    scores = torch.zeros(len(PENALTIES), len(points), classes)
    for pieces, own_gram, own_right in zip(folds, grams, rights, strict=True):
        fits = torch.stack([solved(gram - own_gram, right - own_right, p) for p in PENALTIES])
        for rows in pieces:
            scores[:, rows] = (kernel(points[rows], landmarks) @ fits).float()
    wanted = functional.one_hot(targets, classes).float()
    best = int(torch.stack([(importance * (s - wanted) ** 2).sum() for s in scores]).argmin())
    weights = solved(gram, right, PENALTIES[best])
    return KernelRidge(landmarks.float(), weights.float(), scores[best])


def fitted_on(examples: Examples, classes: int) -> tuple[Projection, KernelRidge]:
    rows = examples.rows
    sample = rows[_sample(len(rows), LANDMARKS)]
    projection = Projection.of(torch.cat([*examples.features(sample)]))
    pieces = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
    points = torch.cat([projection(torch.cat([*examples.features(piece)])) for piece in pieces])
    groups = examples.dataset.images["group"].to_numpy()[rows]
    return projection, fit_kernel_ridge(points, examples.targets(rows), classes, groups)


class KernelHead(Head):
    centre: Tensor
    spread: Tensor
    components: Tensor
    landmarks: Tensor
    prototypes: Tensor  # (classes, landmarks + sampled); only enrolled classes use the second part

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classes, self.step = classes, -(-width // SAMPLED)
        for name in ("centre", "spread", "components", "landmarks", "prototypes"):
            self.register_buffer(name, torch.empty(0))

    @torch.no_grad()
    def fit(self, examples: Examples) -> None:
        projection, ridge = fitted_on(examples, self.classes)
        self.centre, self.spread, self.components = vars(projection).values()
        self.landmarks, unused = ridge.landmarks, len(self.centre[:: self.step])
        self.prototypes = functional.pad(LOGIT_SCALE * ridge.weights.T, (0, unused))

    def tables(self) -> dict[str, Tensor]:
        return {"prototypes": self.prototypes}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        inputs = (features - self.centre) / self.spread
        # Large weights cancel one another, and would magnify the rounding of float32.
        near = kernel((inputs @ self.components).double(), self.landmarks.double())
        sample = inputs[:, :: self.step]
        logits = torch.cat([near, sample.double()], dim=1) @ tables["prototypes"].double().T
        own = NEW_LOGIT * sample / sample.square().sum(dim=1, keepdim=True)
        return {"logits": logits.float(), "prototype": torch.cat([0 * near.float(), own], dim=1)}

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return self.outputs(features, images, self.tables())["logits"]
