"""Giving a model its templates, and finding how far to trust them beside a network."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from whosthat.errors import WhosthatError
from whosthat.imaging.noise import add_noise
from whosthat.imaging.preprocess import to_input
from whosthat.models.assisted import NEUTRAL, Assisted, Blend, blended, clarity_of
from whosthat.models.inference import input_batches
from whosthat.models.matcher import Matcher
from whosthat.models.scout import Scout
from whosthat.models.template import Template
from whosthat.training.job import Job

NOISE_SAMPLES, IMAGES_PER_SET = 1000, 384
PULL = 1e-3  # towards the neutral blend, which keeps it finite when a small set has no mistake
LIMIT = 8  # the weights are exponents, and an unbounded line search can overflow them


def _outlines(job: Job) -> np.ndarray:
    return job.rows[job.dataset.is_clean[job.rows]]


@torch.no_grad()
def exemplars_of(job: Job, network: Scout) -> Tensor:
    batches = map(torch.from_numpy, input_batches(job.dataset, _outlines(job)))
    with job.hardware.autocast():
        return torch.cat([network.eval().embed(x.to(job.hardware.device)) for x in batches])


def remember(job: Job, model: Template | Matcher) -> None:
    dataset, rows = job.dataset, _outlines(job)
    model.cpu()
    if isinstance(model, Matcher):
        rng, hardest = np.random.default_rng(job.recipe.seed), list(job.tiers.values())[-1]
        clean = dataset.pixels(rng.choice(rows, NOISE_SAMPLES))
        noisy = np.stack([add_noise(pixels, hardest, rng) for pixels in clean])
        model.learn_noise(torch.from_numpy(to_input(clean)), torch.from_numpy(to_input(noisy)))
    batches = map(torch.from_numpy, input_batches(dataset, rows))
    model.remember(batches, torch.from_numpy(dataset.targets[rows]))
    model.to(job.hardware.device)


def best_blend(opinions: Tensor, clarity: Tensor, targets: Tensor) -> Blend:
    """The nine weights with the lowest log loss."""

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        blend = torch.tensor(weights.reshape(3, 3), dtype=torch.float32, requires_grad=True)
        loss = functional.cross_entropy(blended(opinions, clarity, blend), targets)
        loss = loss + PULL * blend.square().sum()
        return loss.item(), torch.autograd.grad(loss, blend)[0].double().numpy().ravel()

    start = np.ravel(NEUTRAL)
    found = minimize(loss_and_slope, start, jac=True, bounds=[(-LIMIT, LIMIT)] * start.size)
    if not np.isfinite(found.fun):
        raise WhosthatError("the templates could not be blended in. Try a lower `lr`.")
    return found.x.reshape(3, 3).round(4).tolist()


def fitted_blend(job: Job, model: Assisted) -> Blend:
    """Fitted on a sample of every validation set."""
    dataset, rng = job.dataset, np.random.default_rng(0)
    sets = dataset.sets("validation").values()
    rows = np.concatenate([rng.permutation(rows)[:IMAGES_PER_SET] for rows in sets])
    found, clarities, tables = [], [], model.eval().tables()
    with torch.no_grad():
        for inputs in input_batches(dataset, rows):
            images = torch.from_numpy(inputs).to(job.hardware.device)
            found.append(model.opinions(images, model.embed(images), tables).cpu())
            clarities.append(clarity_of(images).cpu())
    targets = torch.from_numpy(dataset.targets[rows])
    return best_blend(torch.cat(found, dim=1), torch.cat(clarities), targets)
