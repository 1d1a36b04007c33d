"""Copies of real photos, made in the ways that the audit must see through."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy import ndimage
from sklearn.datasets import load_sample_images

from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.preprocess import picture_of

SCENES = [Image.fromarray(pixels) for pixels in load_sample_images().images]


def resized(picture, rng):
    """To between a third and one and a half; one in four is squashed to a square."""
    scale = rng.uniform(0.33, 1.5)
    size = [round(length * scale) for length in picture.size]
    return picture.resize([max(size)] * 2 if rng.random() < 0.25 else size, int(rng.integers(1, 4)))


def recompressed(picture, rng):
    file = io.BytesIO()
    picture.save(file, str(rng.choice(["JPEG", "WEBP"])), quality=int(rng.integers(15, 70)))
    return Image.open(file).convert("RGB")


def cropped(picture, rng):
    """Takes 5 to 20% off the width and off the height, shared at random between the sides."""
    cuts, before = rng.uniform(0.05, 0.2, 2) * picture.size, rng.random(2)
    return picture.crop((*(cuts * before).round(), *(picture.size - cuts * (1 - before)).round()))


def mirrored(picture, rng):
    return ImageOps.mirror(picture)


def turned(picture, rng):
    """By quarters, or flipped about the horizontal or a diagonal."""
    return picture.transpose(Image.Transpose(rng.integers(1, 7)))


def rotated(picture, rng):
    """By any angle, with black or white corners."""
    fill, expand = str(rng.choice(["black", "white"])), bool(rng.integers(2))
    return picture.rotate(rng.uniform(3, 357), Image.Resampling.BILINEAR, expand, fillcolor=fill)


def captioned(picture, rng):
    """A caption, on a bar or not, or else a watermark across the middle."""
    kind, layer = rng.integers(3), Image.new("RGBA", picture.size)
    pen, (width, height) = ImageDraw.Draw(layer), picture.size
    text, y = "".join(rng.choice([*"ABEGHKMNORSTW "], 10)), rng.choice([0.1, 0.9]) * height
    style = {"anchor": "mm", "font_size": max(6, round(width * rng.uniform(0.07, 0.13)))}
    if kind == 0:
        pen.text((width / 2, height / 2), text, (128, 128, 128, 140), **style)
    else:
        pen.rectangle((0, y - height / 10, width, y + height / 10), (0, 0, 0, 255 * (kind == 1)))
        pen.text((width / 2, y), text, "white", stroke_width=1, stroke_fill="black", **style)
    return Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")


def brightened(picture, rng):
    return ImageEnhance.Brightness(picture).enhance(1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.4))


def tinted(picture, rng):
    colour = Image.new("RGB", picture.size, tuple(rng.integers(0, 256, 3).tolist()))
    return Image.blend(picture, colour, rng.uniform(0.1, 0.35))


def _surroundings(picture):
    """Where the flat background is, or None for a picture without one."""
    pixels = np.asarray(picture).astype(int)
    alike = np.abs(pixels - pixels[0, 0]).max(axis=2) < 20
    border = np.concatenate([alike[0], alike[-1], alike[:, 0], alike[:, -1]])
    regions = ndimage.label(np.pad(alike, 1, constant_values=True))[0]
    outside = (regions == regions[0, 0])[1:-1, 1:-1]
    return outside if border.mean() > 0.85 and 0.2 < outside.mean() < 0.9 else None


def _backdrop(size, rng):
    """A colour, a gradient, blotches, or one of two real scenes that many plants share."""
    kind = rng.integers(4)
    if kind == 3:
        return SCENES[rng.integers(len(SCENES))].resize(size)
    cells = (1, 2, 12)[kind]
    return Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size)


def background(picture, rng):
    if (outside := _surroundings(picture)) is None:
        return None
    return Image.composite(_backdrop(picture.size, rng), picture, Image.fromarray(outside))


def combined(picture, rng):
    for change in (cropped, mirrored, brightened, resized, recompressed):
        picture = change(picture, rng)
    return picture


KINDS = [resized, recompressed, cropped, mirrored, brightened, tinted, background, combined]
KINDS += [turned, rotated, captioned]


def plant(files, per_kind, seed):
    """Yield (kind, original file, JPEG or PNG bytes). No file is copied twice."""
    rng = np.random.default_rng(seed)
    waiting = iter(rng.permutation(files))
    for kind in KINDS:
        made = 0
        while made < per_kind:
            source = next(waiting)
            try:
                copy = kind(picture_of(source.read_bytes()), rng)
            except UnreadableImage:
                continue
            if copy is not None:
                file, made = io.BytesIO(), made + 1
                copy.save(file, "JPEG" if made % 2 else "PNG", quality=90)
                yield kind.__name__, source, file.getvalue()


def form(rng):
    """A scan of one printed form, which another person has filled in. It is no copy."""
    page = Image.new("L", (620, 877), 255)
    pen, ink = ImageDraw.Draw(page), int(rng.integers(20, 90))
    pen.text((310, 60), "APPLICATION FOR A PERMIT", 0, anchor="mm", font_size=30)
    for row, field in enumerate(["Name", "Street", "Town", "Born", "Purpose", "Remarks", "Date"]):
        top = 130 + 95 * row
        pen.text((50, top + 15), field, 0, font_size=20)
        pen.rectangle((160, top, 570, top + 55), outline=0, width=2)
        entry = "".join(rng.choice([*"abcdeghiklmnorstuw  "], rng.integers(6, 24)))
        pen.text((rng.uniform(168, 185), top + rng.uniform(12, 20)), entry, ink, font_size=21)
    shift = rng.uniform(-6, 6, 2).tolist()
    page = page.rotate(rng.uniform(-1, 1), Image.Resampling.BICUBIC, translate=shift, fillcolor=255)
    scan = np.asarray(page) * rng.uniform(0.9, 1) + rng.normal(0, 3, page.size[::-1])
    return Image.fromarray(scan.clip(0, 255).astype(np.uint8)).convert("RGB")
