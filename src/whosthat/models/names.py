"""The head of a contrastive model, which knows its classes by name before it sees a picture.

The text tower is run once, and only its vectors are kept. Training pictures add a prototype for
each class, in a space where the ways in which pictures of one class differ count for less.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from whosthat.models.classifier import Examples, Head

SCALE = 112.0  # SigLIP2's own, from similarity to logit
MATCH = 0.15  # the similarity at which SigLIP2 takes a caption to fit
# Captions of what is no answer. A class's logit is its lead over the best of them.
NEGATIVES = [
    "who's that pokemon? silhouette",
    "a dark silhouette of a pokemon",
    "a shadow outline, guess the pokemon quiz",
]
FEW = 10  # pictures, at which half of a class's mean is trusted
GUESS_RIDGE = 0.05  # of the regression from names to prototypes
NEW_PICTURE = 0.4  # the weight of an enrolled class's picture, which has no name to help it
TextEncoder = Callable[[list[str]], Tensor]


def name_vectors(
    labels: list[str], prompts: list[str], encode: TextEncoder
) -> tuple[Tensor, Tensor]:
    """And those of the negatives, for which the text tower would else be loaded again."""
    captions = [prompt.replace("{}", label).lower() for prompt in prompts for label in labels]
    each, negatives = encode(captions + NEGATIVES).split([len(captions), len(NEGATIVES)])
    return functional.normalize(each.unflatten(0, (len(prompts), -1)).sum(0)), negatives


class NamesHead(Head):
    centre: Tensor
    whitening: Tensor
    negatives: Tensor
    any_name: Tensor
    prototypes: Tensor  # (classes, 2 * width): a name's vector, and beside it the pictures'

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("negatives", torch.zeros(len(NEGATIVES), width))
        self.register_buffer("any_name", torch.zeros(width))
        self.register_buffer("prototypes", torch.zeros(classes, 2 * width))

    def learn_names(self, labels: list[str], prompts: list[str], encode: TextEncoder) -> None:
        names, negatives = name_vectors(labels, prompts, encode)
        self.prototypes[:, : len(self.centre)] = names
        self.any_name.copy_(names.mean(0))
        self.negatives.copy_(negatives)

    def _whitened(self, unit: Tensor) -> Tensor:
        return functional.normalize((unit - self.centre) @ self.whitening)

    @torch.no_grad()
    def fit(self, examples: Examples) -> None:
        unit = functional.normalize(torch.cat([*examples.features(examples.rows)]))
        self.centre.copy_(unit.mean(0))
        targets, centred = examples.targets(examples.rows), (unit - self.centre).double()
        # What tells classes apart must not be whitened away, but a mean of few is mostly chance.
        totals = centred.new_zeros(len(self.prototypes), len(self.centre))
        totals.index_add_(0, targets, centred)
        centred -= totals[targets] / (targets.bincount()[targets, None] + FEW)
        scatter = centred.T @ centred
        scatter.diagonal().add_(examples.recipe.ridge * scatter.diagonal().mean() + 1e-9)
        self.whitening.copy_(torch.linalg.cholesky(torch.linalg.inv(scatter)))

        names, pictures = self.prototypes.chunk(2, dim=1)
        sums = torch.zeros_like(pictures)
        sums.index_add_(0, targets, self._whitened(unit))
        means, seen = functional.normalize(sums), sums.any(dim=1)
        # A class without pictures gets the prototype that its name suggests. With none, it would
        # lose every picture to a class that resembles it a little.
        known, unknown = (names[rows] - names[seen].mean(0) for rows in (seen, ~seen))
        gram = known @ known.T + GUESS_RIDGE * torch.eye(len(known))
        means[~seen] = unknown @ known.T @ torch.linalg.solve(gram, means[seen])
        pictures.copy_(examples.recipe.picture_weight * means)

    def tables(self) -> dict[str, Tensor]:
        return {"prototypes": self.prototypes}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        whitened = self._whitened(unit := functional.normalize(features))
        rival = (unit @ self.negatives.T).amax(dim=1, keepdim=True).clamp(min=MATCH)
        logits = SCALE * (torch.cat([unit, whitened], dim=1) @ tables["prototypes"].T - rival)
        prototype = torch.cat([self.any_name.expand_as(unit), NEW_PICTURE * whitened], dim=1)
        return {"logits": logits, "prototype": prototype, "image_embedding": features.clone()}

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return self.outputs(features, images, self.tables())["logits"]
