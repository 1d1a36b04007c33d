"""A trained scout as it answers: averaged over views, and re-ranked by templates if it has them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.models.matcher import Matcher, best_of_each
from whosthat.models.scout import EMBEDDING, SCALE, Scout

Blend = list[list[float]]
NEUTRAL: Blend = [[0.0] * 3] * 3
ZOOM_OUT = 0.06  # margin on each side of the second pair of views


def blended(opinions: Tensor, clarity: Tensor, blend: Tensor) -> Tensor:
    """`opinions`, as (3, batch, classes), to logits.

    In a clear picture the first two, from the network, know best. In a hazy one, the matcher does.
    """
    terms = torch.stack([torch.ones_like(clarity), clarity, clarity.square()])
    return ((blend @ terms).exp()[..., None] * opinions).sum(0)


def clarity_of(images: Tensor) -> Tensor:
    """Near 1 for black on white, and near 0 for a fog."""
    return images.abs().mean(dim=(1, 2, 3))


class Assisted(nn.Module):
    blend: Tensor
    exemplars: Tensor  # the embedding of each of the matcher's outlines

    def __init__(
        self, network: Scout, views: int, matcher: Matcher | None = None, blend: Blend = NEUTRAL
    ) -> None:
        super().__init__()
        self.network, self.views, self.matcher = network, views, matcher
        device = network.head.weight.device
        self.register_buffer("blend", torch.tensor(blend, device=device), persistent=False)
        self.register_buffer("exemplars", torch.empty(0, EMBEDDING), persistent=bool(matcher))

    def embed(self, images: Tensor) -> Tensor:
        views = [images]
        if self.views > 2:
            side = images.shape[-1]
            wider = functional.pad(images, [round(side * ZOOM_OUT)] * 4, mode="replicate")
            views.append(functional.interpolate(wider, (side, side), mode="bilinear"))
        if self.views > 1:
            views += [view.flip(-1) for view in views]
        each = self.network.embed(torch.cat(views)).unflatten(0, (self.views, -1))
        return functional.normalize(each.sum(0))

    def tables(self) -> dict[str, Tensor]:
        """All that depends on the classes: enrolling a species adds rows to these."""
        tables = {"prototypes": self.network.prototypes().detach()}
        if self.matcher:
            tables |= {"references": self.matcher.references, "owners": self.matcher.owners}
            tables["exemplars"] = self.exemplars
        return tables

    def opinions(self, images: Tensor, embedding: Tensor, tables: dict[str, Tensor]) -> Tensor:
        angles = SCALE * embedding @ tables["prototypes"].T
        if not self.matcher:
            return angles[None]
        owners, classes = tables["owners"], angles.shape[1]
        nearest = SCALE * best_of_each(embedding @ tables["exemplars"].T, owners, classes)
        matched = self.matcher.evidence(images, tables["references"], owners, classes)
        return torch.stack([angles, nearest, matched])

    def logits(self, images: Tensor, embedding: Tensor, tables: dict[str, Tensor]) -> Tensor:
        opinions = self.opinions(images, embedding, tables)
        return blended(opinions, clarity_of(images), self.blend) if self.matcher else opinions[0]

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(images, self.embed(images), self.tables())
