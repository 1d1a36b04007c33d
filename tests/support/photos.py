"""Generated colour pictures, and folders of them."""

import hashlib

import numpy as np
from PIL import Image, ImageDraw

HUES = {"red": (220, 50, 40), "green": (40, 190, 60), "blue": (50, 70, 230)}


def subject(seed, hue=None, side=160):
    """A heap of outlined shapes on transparency, mostly of one hue if one is given."""
    rng, image = np.random.default_rng(seed), Image.new("RGBA", (side, side))
    pen = ImageDraw.Draw(image)
    for _ in range(22):
        colour = rng.integers(0, 256, 3)
        colour = colour if hue is None else (colour + 3 * np.array(HUES[hue])) // 4
        corners = side * (rng.uniform(0.25, 0.75, 2) + rng.uniform(-0.17, 0.17, (4, 2)))
        pen.polygon(corners.ravel().tolist(), tuple(colour.tolist()), "black")
    return image


def photo(seed, hue=None, behind=None):
    image = (behind or Image.new("RGB", (160, 160), "white")).convert("RGBA")
    return Image.alpha_composite(image, subject(seed, hue)).convert("RGB")


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def class_folders(root, names, count, first_seed=0):
    """`names` gives each hue's folder."""
    for number, (hue, name) in enumerate(names.items()):
        for seed in range(first_seed, first_seed + count):
            save(photo([number, seed], hue), root / name / f"{seed}.jpg")
    return root


def state_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.md5(path.read_bytes()).digest())
        for path in [folder, *folder.rglob("*")]
    }
