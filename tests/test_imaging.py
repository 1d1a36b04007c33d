import numpy as np
import pytest
from PIL import Image, ImageOps
from support.project import REPOSITORY
from support.sprites import encode, gif, picture, svg

from whosthat.config.params import load_params
from whosthat.imaging.decode import UnreadableImage, count_frames, read_frames
from whosthat.imaging.noise import add_noise
from whosthat.imaging.preprocess import to_input
from whosthat.imaging.silhouette import iou, outline_hash, pack, silhouette_of

TIERS = load_params(REPOSITORY / "params.yaml").noise.tiers


def test_a_silhouette_is_black_centred_and_keeps_its_proportions():
    image = Image.new("RGBA", (200, 100))
    image.paste((255, 255, 255, 255), (10, 20, 50, 40))  # white, so only alpha can show it
    expected = np.full((96, 96), 255, np.uint8)
    expected[27:69, 6:90] = 0
    assert np.array_equal(silhouette_of(image, 96), expected)


def test_margins_do_not_change_the_outline_hash_and_shape_does():
    plain = outline_hash(silhouette_of(picture(1, 0), 96))
    assert outline_hash(silhouette_of(ImageOps.expand(picture(1, 0), (90, 3, 0, 7)), 96)) == plain
    assert outline_hash(silhouette_of(picture(2, 0), 96)) != plain


def test_a_drawing_and_a_sprite_of_one_shape_give_one_outline():
    frames = [read_frames(content, [0])[0] for content in (svg(3, 1), gif(3, 1))]
    drawing, sprite = pack(np.stack([silhouette_of(frame, 96) for frame in frames]))
    assert iou(drawing, sprite[None])[0, 0] > 0.88


def test_later_gif_frames_keep_their_own_transparency():
    for number, frame in enumerate(read_frames(gif(1, 1), [0, 1, 2])):
        assert frame.getchannel("A").tobytes() == picture(1, 1, number).getchannel("A").tobytes()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"hello", "not an image"),
        (gif(1, 1)[:-40], "truncated"),
        (encode(picture(1, 1), "PNG")[:-60], "truncated"),
        (svg(1)[:-20], "corrupt"),
    ],
    ids=["empty", "text", "gif", "png", "svg"],
)
def test_an_unreadable_file_gives_its_reason(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        count_frames(content)


@pytest.mark.parametrize(("alpha", "reason"), [(0, "everywhere"), (255, "no transparency")])
def test_an_image_without_an_outline_is_refused(alpha, reason):
    with pytest.raises(UnreadableImage, match=reason):
        silhouette_of(Image.new("RGBA", (9, 9), (0, 0, 0, alpha)), 96)


def test_iou_matches_a_case_worked_by_hand():
    images = np.full((2, 5, 5), 255, np.uint8)
    images[0, :, :3] = 0
    images[1, :, 1:] = 0
    packed = pack(images)
    assert iou(packed[0], packed).tolist() == [[1, 1 / 5], [2 / 5, 3 / 4]]


@pytest.mark.parametrize("tier", TIERS)
def test_noise_follows_its_seed_alone(tier):
    clean = silhouette_of(picture(1, 0), 96)
    first, again, other = (
        add_noise(clean, TIERS[tier], np.random.default_rng(s)) for s in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_each_tier_leaves_less_of_the_outline_than_the_one_before():
    clean, rng = silhouette_of(picture(1, 0), 96), np.random.default_rng(0)
    left = [
        np.mean([np.corrcoef(clean.flat, add_noise(clean, t, rng).flat)[0, 1] for _ in range(30)])
        for t in TIERS.values()
    ]
    assert left == sorted(left, reverse=True)


def test_inputs_run_from_minus_one_to_one():
    assert to_input(np.array([[[0, 255]]], np.uint8)).tolist() == [[[[-1, 1]]]]
