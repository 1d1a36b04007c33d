"""The scout: a residual CNN that names a species by the angle to its prototype.

Pooling over position lets a limb move, but takes longer to learn. With angles, a new species needs
only one more prototype. Once trained, a scout may average over views and be fused with templates.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.models.classifier import Classifier, Examples, Head
from whosthat.models.convnets import STEM, convolution
from whosthat.models.templates import Matcher, best_of_each
from whosthat.records import ALONE

FEATURES, EMBEDDING, SCALE = 1024, 256, 16.0
MEAN_OF = 3  # outlines of a species, for its first prototype
ZOOM_OUT = 0.06  # margin on each side of the second pair of views
Stages = tuple[tuple[int, int], ...]  # width, and convolutions after the one that halves the size
FusionWeights = list[list[float]]
NEUTRAL: FusionWeights = [[0.0] * 3] * 3


class Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        layers = [layer for _ in range(depth) for layer in convolution(width, width)]
        self.branch = nn.Sequential(*layers[:-1])

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features), inplace=True)


class ScoutEncoder(nn.Module):
    def __init__(self, image_size: int, stages: Stages, pools: bool) -> None:
        super().__init__()
        layers, width, size = convolution(1, STEM, 4, 4), STEM, image_size // 4
        for next_width, depth in stages:
            layers += convolution(width, next_width, stride=2)
            layers += [Residual(next_width, depth)] if depth else []
            width, size = next_width, math.ceil(size / 2)
        if pools:
            layers += convolution(width, FEATURES, 1)
        self.body, self.pools = nn.Sequential(*layers), pools
        self.neck = nn.Sequential(
            nn.Linear(FEATURES if pools else width * size**2, EMBEDDING, bias=False),
            nn.BatchNorm1d(EMBEDDING),
        )

    def forward(self, images: Tensor) -> Tensor:
        features = self.body(images)
        features = features.amax(dim=(2, 3)) if self.pools else features.flatten(1)
        return functional.normalize(self.neck(features).float())


class Embedding(nn.Module):
    """A pretrained backbone in place of the scout's own network."""

    def __init__(self, backbone: nn.Module, width: int) -> None:
        super().__init__()
        self.backbone, self.norm = backbone, nn.BatchNorm1d(width, affine=False)

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.norm(self.backbone(images).float()))


class MultiView(nn.Module):
    """The mean embedding of an image and its mirror image, and with four views, smaller copies."""

    def __init__(self, network: nn.Module, views: int) -> None:
        super().__init__()
        self.network, self.views = network, views

    def forward(self, images: Tensor) -> Tensor:
        views = [images]
        if self.views > 2:
            size = images.shape[-1]
            wider = functional.pad(images, [round(size * ZOOM_OUT)] * 4, mode="replicate")
            views.append(functional.interpolate(wider, (size, size), mode="bilinear"))
        if self.views > 1:
            views += [view.flip(-1) for view in views]
        each = self.network(torch.cat(views)).unflatten(0, (self.views, -1))
        return functional.normalize(each.sum(0))


class Prototypes(Head, nn.Linear):
    def __init__(self, classes: int, width: int = EMBEDDING) -> None:
        super().__init__(width, classes, bias=False)

    @torch.no_grad()
    def fit(self, examples: Examples) -> None:
        """A pretrained network starts from its class means, so its first steps spoil little."""
        if examples.recipe.pretrained:
            images = examples.dataset.images.iloc[examples.originals]
            rows = images.drop_duplicates("group").groupby("label").head(MEAN_OF).index.to_numpy()
            features = torch.cat([*examples.features(rows)])
            sums = torch.zeros_like(self.weight).index_add(
                0, examples.targets(rows), features - features.mean(0)
            )
            self.weight.copy_(functional.normalize(sums))

    def tables(self) -> dict[str, Tensor]:
        return {"prototypes": functional.normalize(self.weight)}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        return {"logits": SCALE * features @ tables["prototypes"].T, "embedding": features}

    def forward(self, features: Tensor, images: Tensor) -> Tensor:  # type: ignore[override]
        return self.outputs(features, images, self.tables())["logits"]


def clarity_of(images: Tensor) -> Tensor:
    """Near 1 for black on white, and near 0 for a fog."""
    return images.abs().mean(dim=(1, 2, 3))


def fused(components: Tensor, clarity: Tensor, weights: Tensor) -> Tensor:
    """Component logits, as (3, batch, classes), to logits.

    In a clear picture the first two, from the network, know best. In a hazy one, the matcher does.
    """
    terms = torch.stack([torch.ones_like(clarity), clarity, clarity.square()])
    return ((weights @ terms).exp()[..., None] * components).sum(0)


class Fusion(Prototypes):
    """Prototypes, the nearest training outline by embedding, and the best one by a matcher."""

    fusion_weights: Tensor
    exemplars: Tensor  # the embedding of each of the matcher's outlines

    def __init__(self, trained: Head, image_size: int, weights: FusionWeights) -> None:
        prototypes = trained.get_parameter("weight")
        super().__init__(*prototypes.shape)
        self.weight, self.matcher = prototypes, Matcher(len(prototypes), image_size)
        self.register_buffer("fusion_weights", torch.tensor(weights), persistent=False)
        self.register_buffer("exemplars", torch.empty(0, self.in_features))

    def tables(self) -> dict[str, Tensor]:
        matched = {"references": self.matcher.references, "owners": self.matcher.owners}
        return super().tables() | matched | {"exemplars": self.exemplars}

    def components(self, features: Tensor, images: Tensor, tables: dict[str, Tensor]) -> Tensor:
        angles = super().outputs(features, images, tables)["logits"]
        labels, classes = tables["owners"], angles.shape[1]
        nearest = SCALE * best_of_each(features @ tables["exemplars"].T, labels, classes)
        matched = self.matcher.scores(images, tables["references"], labels, classes)
        return torch.stack([angles, nearest, matched])

    def _logits(self, components: Tensor, images: Tensor) -> Tensor:
        return fused(components, clarity_of(images), self.fusion_weights)

    def variants(self, features: Tensor, images: Tensor) -> dict[str, Tensor]:
        components = self.components(features, images, self.tables())
        return {"": self._logits(components, images), ALONE: components[0]}

    def outputs(
        self, features: Tensor, images: Tensor, tables: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        logits = self._logits(self.components(features, images, tables), images)
        reference = self.matcher.reference_of(images)
        return {"logits": logits, "embedding": features, "reference": reference}


def scout(classes: int, image_size: int, stages: Stages, pools: bool = True) -> Classifier:
    return Classifier(ScoutEncoder(image_size, stages, pools), Prototypes(classes))


def with_views(model: Classifier, views: int) -> Classifier:
    return Classifier(MultiView(model.encoder, views), model.head) if views > 1 else model
