"""A silhouette in the forms that people have it. Each takes an alpha channel, and gives a file."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

CAPTIONS = [
    "Who's that Pokemon?",
    "Guess it!\nRound 12 of 50",
    "WHO IS IT?",
    "Answer below, please",
]


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _laid(alpha, colour, page, height, place):
    """At most `height` pixels long. `place` is its centre, in shares of the page."""
    shape = ImageOps.contain(alpha.crop(alpha.getbbox()), (int(height),) * 2)
    corner = np.multiply(place, page.size) - np.divide(shape.size, 2)
    page.paste(colour, tuple(corner.astype(int).tolist()), shape)
    return page


def _plain(alpha, ink="black", paper="white", side=475):
    return _laid(alpha, ink, Image.new("RGB", (side, side), paper), 0.9 * side, (0.5, 0.5))


def black_on_white(alpha, rng):
    return saved(_plain(alpha))


def white_on_black(alpha, rng):
    return saved(_plain(alpha, "white", "black"))


def black_on_transparent(alpha, rng):
    image = Image.new("RGBA", (475, 475))
    image.putalpha(_plain(alpha, "white", "black").convert("L"))
    return saved(image)


def _burst(size, centre, rng):
    """Rays of two reds, and a jagged light flash."""
    page = Image.new("RGB", size, (int(rng.integers(200, 256)), 45, 40))
    pen, centre = ImageDraw.Draw(page), np.multiply(centre, size)

    def points(angles, radii):
        return (centre + (np.array([np.cos(angles), np.sin(angles)]) * radii).T).ravel().tolist()

    for angle in np.linspace(0, 2 * np.pi, 18, endpoint=False):
        pen.polygon(points(angle + np.array([0, 0, 0.15]), [0, 2000, 2000]), (250, 130, 60))
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    for reach, colour in ((0.55, (110, 185, 240)), (0.42, (240, 248, 255))):
        radii = size[1] * reach * np.resize([1, 0.7], 48) * rng.uniform(0.85, 1.1, 48)
        pen.polygon(points(angles, radii), colour)
    return page.filter(ImageFilter.GaussianBlur(1.5))


def television(alpha, rng):
    page, blue = _burst((640, 480), (0.33, 0.5), rng), rng.integers((5, 25, 80), (40, 75, 145))
    _laid(alpha, tuple(blue.tolist()), page, rng.uniform(220, 320), (0.33, 0.5))
    lettering = {"fill": (255, 205, 5), "stroke_width": 4, "stroke_fill": (50, 90, 170)}
    ImageDraw.Draw(page).text((470, 60), "?", font=ImageFont.load_default(170), **lettering)
    ImageDraw.Draw(page).text((410, 280), "Pokemon", font=ImageFont.load_default(50), **lettering)
    return saved(page, "JPEG", quality=80)


def _backdrop(size, rng):
    """Blurred patches, a gradient or a chequer, in any colours."""
    cells = [(8, 5), (2, 2), (16, 9)][kind := rng.integers(3)]
    colours = rng.integers(0, 256, 3) + rng.integers(-70, 70, (*cells[::-1], 3))
    tiles = Image.fromarray(colours.clip(0, 255).astype(np.uint8))
    return tiles.resize(size, Image.Resampling.NEAREST if kind == 2 else Image.Resampling.BICUBIC)


def other_season(alpha, rng):
    """Any colours, a glow or an outline, a shaded figure, and a caption that touches it."""
    page, place = _backdrop((960, 540), rng), rng.uniform((0.3, 0.42), (0.7, 0.55))
    mask = _laid(alpha, 255, Image.new("L", page.size), height := rng.uniform(230, 400), place)
    around = np.array(page.resize((1, 1)).getpixel((0, 0)))
    ink = next(c for c in rng.integers(0, 200, (99, 3)) if abs(c - around).max() > 110)
    glow = mask.filter(ImageFilter.GaussianBlur(rng.uniform(2, 14))).point(
        lambda v: min(255, 3 * v)
    )
    page.paste(tuple(np.where(ink.mean() < 110, rng.integers(170, 256, 3), 20).tolist()), glow)
    shades = ink + rng.choice([0, 25]) * np.linspace(-1, 1, 540)[:, None, None]
    page.paste(Image.fromarray(shades.clip(0, 255).astype(np.uint8)).resize(page.size), mask)
    corner = np.multiply(place, page.size) + rng.uniform((-200, 0.35 * height), (0, height / 2))
    lettering = {"fill": (255, 205, 5), "stroke_width": 3, "stroke_fill": tuple(ink.tolist())}
    font = ImageFont.load_default(int(rng.integers(30, 60)))
    ImageDraw.Draw(page).text(corner.tolist(), CAPTIONS[0], font=font, **lettering)
    return saved(page, "JPEG", quality=int(rng.integers(60, 90)))


def off_centre(alpha, rng):
    page = Image.new("RGB", (1200, 900), "white")
    _laid(alpha, "black", page, rng.uniform(120, 260), rng.uniform(0.16, 0.84, 2))
    return saved(page, compress_level=1)


def small(alpha, rng):
    return saved(_plain(alpha).resize((int(rng.integers(40, 65)),) * 2))


def jpeg_blurred(alpha, rng):
    image = _plain(alpha, side=200).filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5)))
    return saved(image, "JPEG", quality=int(rng.integers(10, 35)))


def mirrored(alpha, rng):
    return saved(ImageOps.mirror(_plain(alpha)))


def screenshot(alpha, rng):
    """A window with a bar and a button, light or dark. The caption has the figure's colour."""
    ink, paper = [("black", "white"), ("black", "#eef"), ("white", "#202124")][rng.integers(3)]
    page, height = Image.new("RGB", (1280, 720), paper), rng.uniform(200, 420)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(int(rng.integers(22, 56)))
    pen.rectangle((0, 0, 1280, 56), ["#333", "#ddd", "black"][rng.integers(3)])
    pen.text((20, 16), "quiz.example/round/12", "#888", ImageFont.load_default(20))
    pen.rounded_rectangle((900, 630, 1100, 690), 10, "#1a73e8")
    _laid(alpha, ink, page, height, (0.3, 0.5))
    gap = rng.uniform(15, 70)
    beside, below = (384 + height / 2 + gap, 330), (200, 360 + height / 2 + gap)
    pen.text(beside if rng.random() < 0.7 else below, str(rng.choice(CAPTIONS)), ink, font)
    return saved(page, compress_level=1)


FORMS = [black_on_white, white_on_black, black_on_transparent, television, off_centre, small]
FORMS += [jpeg_blurred, mirrored, screenshot, other_season]
