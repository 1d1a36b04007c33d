"""Finding a silhouette in the forms that people have it, and not finding one elsewhere."""

import numpy as np
import pytest
from forms import FORMS, mirrored, saved
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from support.photos import photo, subject
from support.sprites import picture

from whosthat.imaging.components import Components
from whosthat.imaging.decode import read_still
from whosthat.imaging.segment import as_noisy, proposals
from whosthat.imaging.silhouette import silhouette_of


def overlap(content, alpha):
    """Of the best proposal. test_identify.py shows that the model picks it."""
    frame = read_still(content, 512)
    assert as_noisy(frame, 96) is None
    alphas = alpha, *(proposal.alpha for proposal in proposals(frame))
    true, *found = (silhouette_of(Image.merge("LA", (a, a)), 96) < 128 for a in alphas)
    return max((mask & true).sum() / (mask | true).sum() for mask in found)


def star(species):
    return picture(species, 0).getchannel("A").resize((384, 384), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_outline(form):
    for species in range(1, 7):
        true = ImageOps.mirror(star(species)) if form is mirrored else star(species)
        assert overlap(form(star(species), np.random.default_rng(species)), true) > 0.88


def test_a_loose_part_stays_and_a_frame_and_far_dust_go():
    alpha = Image.new("L", (600, 600))
    alpha.paste(star(3), (100, 130))
    left, top, *_ = alpha.getbbox()
    ImageDraw.Draw(alpha).circle((left, top - 25), 22, 255)
    page = ImageOps.invert(alpha)
    ImageDraw.Draw(page).circle((580, 580), 3, 0)
    assert overlap(saved(page), alpha) > 0.93
    assert overlap(saved(ImageOps.expand(page, 8, 0)), alpha) > 0.93


def test_a_tight_crop_and_a_pale_pair_of_colours_are_read():
    alpha = star(2).crop(star(2).getbbox())
    assert overlap(saved(ImageOps.invert(alpha)), alpha) > 0.93
    for pair in (("#ffd800", "gray"), ("blue", "black"), ("white", "yellow"), ("#333", "black")):
        assert overlap(saved(ImageOps.colorize(star(2), *pair)), alpha) > 0.9


@pytest.mark.parametrize(("page", "ink"), [("white", "black"), ((0, 0, 0, 0), "white")])
def test_transparency_around_a_window_or_a_caption_hides_nothing(page, ink):
    image = Image.new("RGBA", (1400, 1000), page)
    image.paste(ink, (200, 200), star(5))
    ImageDraw.Draw(image).text((700, 300), "Who is it?", "red", font_size=50)
    image.putpixel((0, 0), (0, 0, 0, 0))
    assert overlap(saved(image), star(5)) > 0.9


def test_a_figure_is_cut_from_a_backdrop_of_its_own_colour_that_touches_it():
    page = Image.linear_gradient("L").resize((960, 540)).point(lambda level: 30 + level // 8)
    page.paste(14, (300, 80), star(3))
    pen = ImageDraw.Draw(page)
    pen.rectangle((0, 0, 960, 50), 14)
    pen.line((492, 0, 492, 270), 14, 5)
    assert overlap(saved(page), star(3)) > 0.85  # the cut takes the star's tips too


def test_a_colour_picture_is_never_certainly_a_silhouette():
    for seed in range(8):
        for image in (photo(seed, "blue").convert("RGBA"), subject(seed)):
            assert not any(proposal.certain for proposal in proposals(image))
            assert as_noisy(image, 96) is None


def test_a_dark_part_of_a_flat_drawing_is_not_certainly_a_silhouette():
    drawing = Image.new("RGBA", (384, 384))
    drawing.paste("orange", (0, 0), star(3))
    ImageDraw.Draw(drawing).circle((120, 150), 70, "navy")
    assert not any(proposal.certain for proposal in proposals(drawing))


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(4))), st.booleans()
)
def test_any_pixels_are_taken_without_a_fault(pixels, opaque):
    frame = Image.fromarray(pixels).convert("RGB" if opaque else "RGBA").convert("RGBA")
    assert all(proposal.alpha.getextrema()[1] >= 128 for proposal in proposals(frame))


@given(array_shapes(min_dims=2, max_dims=2, max_side=16), st.integers(0, 999))
def test_the_figure_is_made_of_whole_connected_parts(shape, seed):
    mask = np.random.default_rng(seed).random(shape) < 0.4
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    if (figure := Components(mask).figure()) is not None:
        assert not (figure & ~mask).any()
        assert set(ndimage.mean(figure, labels, range(1, count + 1))) <= {0, 1}
