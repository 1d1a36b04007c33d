"""The matcher, Muon, and what a scout does beyond its network."""

import numpy as np
import pytest
import torch
from support.models import untrained

from whosthat.errors import WhosthatError
from whosthat.models.scout import fused
from whosthat.models.templates import Matcher
from whosthat.training.fusion import best_fusion
from whosthat.training.optim import Muon, inner_matrices, orthogonalised


def blobs(count, seed):
    coarse = np.random.default_rng(seed).choice([-1.0, 1.0], (count, 1, 8, 8))
    return torch.tensor(coarse.repeat(6, 2).repeat(6, 3), dtype=torch.float32)


def components_with_a_quiet_matcher(seed):
    """The network is right on clear pictures. The matcher is right on all, but far too modest."""
    torch.manual_seed(seed)
    targets, clarity = torch.randint(50, (200,)), torch.rand(200)
    truth, components = torch.eye(50)[targets], torch.randn(3, 200, 50)
    components[:2] += 4 * truth * clarity[:, None]
    components[2] = 0.01 * (components[2] + 4 * truth)
    return components, clarity, targets


@pytest.mark.parametrize("seed", range(12))
def test_a_fusion_far_from_neutral_is_found_without_overflow(seed):
    components, clarity, targets = components_with_a_quiet_matcher(seed)
    logits = fused(components, clarity, torch.tensor(best_fusion(components, clarity, targets)))
    assert (logits.argmax(dim=1) == targets).float().mean() > 0.93


def test_a_fusion_that_is_not_finite_stops_the_run():
    components, clarity, targets = components_with_a_quiet_matcher(0)
    with pytest.raises(WhosthatError, match="could not be fused"):
        best_fusion(components * torch.nan, clarity, targets)


def test_the_matcher_ignores_mirroring_brightness_and_contrast():
    matcher, shapes = Matcher(3, 48), blobs(4, 0)
    matcher.learn_noise(blobs(50, 1), blobs(50, 1) + 0.1 * blobs(50, 2))
    matcher.remember([shapes], torch.tensor([0, 1, 2, 2]))
    assert matcher(None, shapes).argmax(1).tolist() == [0, 1, 2, 2]
    assert torch.allclose(
        matcher(None, 0.3 * shapes.flip(-1) + 0.2), matcher(None, shapes), atol=1e-3
    )


def test_the_matcher_learns_to_see_through_a_noise_that_hides_the_plain_match():
    shapes, ramp = blobs(40, 0), torch.cos((torch.arange(48) + 0.5) * torch.pi / 48)[:, None]
    strengths = 60 * torch.randn(40, 1, 1, 1, generator=torch.Generator().manual_seed(0))
    noisy, hits = shapes + strengths * ramp + 0.05 * blobs(40, 1), []
    for matcher in (untaught := Matcher(40, 48)), Matcher(40, 48):
        if matcher is not untaught:
            matcher.learn_noise(blobs(40, 2), blobs(40, 2) + strengths * ramp + 0.05 * blobs(40, 3))
        matcher.remember([shapes], torch.arange(40))
        hits.append((matcher(None, noisy).argmax(1) == torch.arange(40)).float().mean())
    assert hits[0] < 0.5 < 0.95 < hits[1]


@pytest.mark.parametrize(("views", "is_symmetric"), [(1, False), (2, True), (4, True)])
def test_with_several_views_a_mirror_image_gets_the_same_answer(views, is_symmetric):
    model, shapes = untrained("scout", 5, 48, views=views).eval(), blobs(3, 0)
    assert torch.allclose(model(shapes), model(shapes.flip(-1)), atol=1e-4) == is_symmetric
    assert torch.allclose(model(shapes)[1:2], model(shapes[1:2]), atol=1e-4)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_orthogonalising_keeps_the_directions_and_evens_their_lengths(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    lengths = left.T @ orthogonalised(1000 * matrix) @ right.T
    assert torch.allclose(lengths, torch.eye(16), atol=0.35)
    assert torch.allclose(lengths, lengths.diag().diag(), atol=1e-3)


def test_muon_moves_a_convolution_against_its_gradient_and_spares_the_outer_layers():
    model = untrained("scout", 5, 48)
    matrices = inner_matrices(model)
    assert not any(m is model.head.weight or m is model.encoder.body[0].weight for m in matrices)
    weights = matrices[0]
    before, weights.grad = weights.detach().clone(), torch.randn_like(weights)
    optimiser = Muon([weights], 0, torch.float32)
    optimiser.param_groups[0]["lr"] = 0.5
    optimiser.step()
    expected = 0.5 * orthogonalised(weights.grad.flatten(1))
    assert torch.allclose((before - weights).flatten(1), expected, atol=1e-4)
