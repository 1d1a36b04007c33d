"""Pictures that are no Pokémon, and unlike those that fit `sure_above`."""

import string

import numpy as np
from forms import saved
from matplotlib import cbook
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_images


def blanks(rng):
    """Flat colours, transparency, gradients and noise."""
    for _ in range(10):
        yield saved(Image.new("RGB", (300, 200), tuple(rng.integers(0, 256, 3).tolist())))
        yield saved(Image.fromarray(rng.integers(0, 256, (2, 1, 3), np.uint8)).resize((200, 200)))
        yield saved(Image.fromarray(rng.integers(0, 256, (96, 96), np.uint8)))
    for colour in ("white", "black", (0, 0, 0, 0)):
        yield saved(Image.new("RGBA", (200, 200), colour))


def shapes(rng):
    """In black: ellipses, boxes, wedges, scribbles, heaps of discs, letters and digits."""
    for number in range(300):
        page = Image.new("L", (256, 256), 255)
        pen, box = ImageDraw.Draw(page), [*rng.integers(20, 90, 2), *rng.integers(166, 236, 2)]
        match number % 6:
            case 0:
                pen.ellipse(box, 0)
            case 1:
                pen.rounded_rectangle(box, int(rng.integers(0, 35)), 0)
            case 2:
                pen.pieslice(box, 0, rng.uniform(60, 330), 0)
            case 3:
                pen.line(rng.uniform(40, 216, 10).tolist(), 0, int(rng.integers(8, 30)), "curve")
            case 4:
                for x, y in rng.uniform(75, 180, (4, 2)):
                    pen.circle((x, y), rng.uniform(15, 50), 0)
            case _:
                letter = rng.choice(list(string.ascii_uppercase + string.digits))
                pen.text((128, 128), letter, 0, ImageFont.load_default(200), "mm", stroke_width=6)
        yield saved(page.rotate(rng.uniform(-30, 30), Image.Resampling.BILINEAR, fillcolor=255))


def photos(rng):
    """Pieces of a temple, a flower and a portrait, from scikit-learn and Matplotlib."""
    wholes = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    wholes.append(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    for whole in wholes * 40:
        size = rng.uniform(0.35, 1, 2) * whole.size
        corner = rng.random(2) * (whole.size - size)
        yield saved(whole.crop((*corner, *(corner + size))), "JPEG")
