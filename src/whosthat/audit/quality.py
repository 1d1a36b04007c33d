"""Pictures that show nothing, or nothing sharply."""

from statistics import median

import cv2
import numpy as np
from PIL import Image

BLANK = 12  # grey levels between the darkest and the lightest place
# A picture is blurry if it is soft in itself, and softer than its folder's usual.
SOFT, SOFTER = 0.36, 0.6


def sharpness_of(picture: Image.Image) -> float | None:
    """Fine detail over coarse, where each is strongest. None if the picture is blank."""
    colours = cv2.GaussianBlur(np.asarray(picture), (0, 0), 1)
    if max(np.ptp(plane) for plane in cv2.split(colours)) < BLANK:
        return None
    grey = np.asarray(picture.convert("L"), np.float32)
    softer, softest = (cv2.GaussianBlur(grey, (0, 0), blur) for blur in (1, 3))
    steps = np.abs([grey - softer, softer - softest])
    fine, coarse = (steps**2).reshape(2, -1)
    return float((np.dot(fine, fine) / (np.dot(coarse, coarse) + 1e-6)) ** 0.25)


def quality_issues(sharpness: list[float | None]) -> dict[int, str]:
    usual = median([each for each in sharpness if each is not None] or [0])
    return {
        row: "blank" if each is None else "blurry"
        for row, each in enumerate(sharpness)
        if each is None or each < min(SOFT, SOFTER * usual)
    }
