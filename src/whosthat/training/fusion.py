"""Giving a trained scout its templates, and finding how far to trust them beside its network."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from whosthat.errors import WhosthatError
from whosthat.models.classifier import Classifier, Examples, input_batches
from whosthat.models.scout import NEUTRAL, Fusion, FusionWeights, clarity_of, fused, with_views
from whosthat.training.loop import Job

IMAGES_PER_SET = 384
# Under the worst noise only the matcher knows anything. Counted once, it loses five points there.
HARDEST = 10
PULL = 1e-3  # towards neutral weights, which keeps them finite when a small set has no mistake
LIMIT = 8  # the weights are exponents, and an unbounded line search can overflow them


def best_fusion(
    components: Tensor, clarity: Tensor, targets: Tensor, importance: Tensor | None = None
) -> FusionWeights:
    """The nine weights with the lowest log loss."""
    shares = functional.normalize(
        torch.ones(len(targets)) if importance is None else importance, 1, 0
    )

    def loss_and_slope(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values.reshape(3, 3), dtype=torch.float32, requires_grad=True)
        logits = fused(components, clarity, weights)
        loss = (
            functional.cross_entropy(logits, targets, reduction="none") @ shares
            + PULL * weights.square().sum()
        )
        return loss.item(), torch.autograd.grad(loss, weights)[0].double().numpy().ravel()

    start = np.ravel(NEUTRAL)
    found = minimize(loss_and_slope, start, jac=True, bounds=[(-LIMIT, LIMIT)] * start.size)
    if not np.isfinite(found.fun):
        raise WhosthatError("the templates could not be fused in. Try a lower `lr`.")
    return found.x.reshape(3, 3).round(4).tolist()


def _fitted_weights(job: Job, encoder: torch.nn.Module, head: Fusion) -> FusionWeights:
    """On a sample of every validation set."""
    dataset, rng = job.dataset, np.random.default_rng(0)
    sets = dataset.sets("validation")
    rows = np.concatenate([rng.permutation(rows)[:IMAGES_PER_SET] for rows in sets.values()])
    is_hardest = np.isin(rows, sets.get(f"familiar-{[*job.tiers][-1]}", []))
    found, clarities = [], []
    with torch.no_grad():
        for inputs in input_batches(dataset, rows):
            images = torch.from_numpy(inputs).to(job.hardware.device)
            found.append(head.components(encoder(images), images, head.tables()).cpu())
            clarities.append(clarity_of(images).cpu())
    targets = torch.from_numpy(dataset.targets[rows])
    importance = torch.from_numpy(np.where(is_hardest, HARDEST, 1)).float()
    return best_fusion(torch.cat(found, dim=1), torch.cat(clarities), targets, importance)


def with_templates(
    job: Job, scout: Classifier, examples: Examples
) -> tuple[Classifier, FusionWeights]:
    """The scout with its views and a `Fusion` head. A refit takes the weights of its run."""
    head = Fusion(scout.head, job.dataset.image_size, NEUTRAL)
    head.matcher.fit(examples)
    with job.hardware.autocast():
        head.exemplars = torch.cat([*examples.features(examples.originals)])
    model = with_views(Classifier(scout.encoder, head), job.recipe.views)
    model.to(job.hardware.device).eval()
    inherited = job.refit and job.refit.card.fusion
    weights = inherited or _fitted_weights(job, job.predicting(model).encoder, head)
    head.fusion_weights.copy_(torch.tensor(weights))
    return model, weights
