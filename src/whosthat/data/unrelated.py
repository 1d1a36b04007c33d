"""Real photographs of other things, which come inside scikit-image."""

from importlib.resources import files

PHOTOS = [
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png"),
    *("coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "moon.png"),
    *("motorcycle_left.png", "page.png", "retina.jpg", "rocket.jpg"),
]


def unrelated_photos() -> list[bytes]:
    return [(files("skimage") / "data" / name).read_bytes() for name in PHOTOS]
