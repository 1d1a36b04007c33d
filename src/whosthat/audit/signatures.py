"""What is kept of a picture in order to compare it: a thumbnail, keypoints and its layout."""

import io
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from PIL import Image

from whosthat.imaging.preprocess import pixel_hash, scaled

IMAGE_SIZE = 128
KEYPOINTS = 112
# The margin left out, and whether dark on light counts as light on dark. Another background
# spares the very middle, and elsewhere may turn the outline around.
LAYOUTS = ((0, False), (0.25, True), (0.35, False))
# Where each of SIFT's 4×4×8 bins goes when the picture is mirrored.
MIRRORED_BINS = np.arange(128).reshape(4, 4, 8)[:, ::-1, (4 - np.arange(8)) % 8].ravel()


@dataclass(frozen=True)
class Signature:
    pixel_hash: str
    thumbnail: bytes  # a JPEG file: a tenth of the memory of its pixels
    points: np.ndarray  # (keypoints, 3): x, y and size in the thumbnail
    descriptors: np.ndarray  # (keypoints, 128) bytes
    layouts: np.ndarray  # (3, 128) bytes: descriptors of the whole frame and of its middle
    detail: float
    grain: float  # thumbnail pixels to each of the picture's own, and at least 1

    def as_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("points", "descriptors", "layouts")}
        thumbnail = np.frombuffer(self.thumbnail, np.uint8)
        return arrays | {"thumbnail": thumbnail, "measures": np.array([self.detail, self.grain])}

    @classmethod
    def from_arrays(cls, pixel_hash: str, arrays: dict[str, np.ndarray]) -> Self:
        points, descriptors, layouts, thumbnail, (detail, grain) = arrays.values()
        jpeg = thumbnail.tobytes()
        return cls(pixel_hash, jpeg, points, descriptors, layouts, float(detail), float(grain))


def _rooted(histograms: np.ndarray) -> np.ndarray:
    """Square roots of shares, as bytes: then a few strong edges do not decide the likeness."""
    shares = histograms / np.maximum(histograms.sum(axis=-1, keepdims=True), 1e-6)
    return (np.sqrt(shares) * 512).clip(0, 255).astype(np.uint8)


def _keypoints(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Upright SIFT, favouring the middle of the frame, where the subject usually is."""
    sift = cv2.SIFT.create(contrastThreshold=0.02, enable_precise_upscale=True)
    found = {(*point.pt, point.size): point for point in sift.detect(grey)}
    if not found:
        return np.empty((0, 3), np.float32), np.empty((0, 128), np.uint8)
    places = np.array(sorted(found))
    offsets = places[:, :2] / grey.shape[::-1] - 0.5
    scores = np.array([found[tuple(place)].response for place in places])
    scores *= np.sqrt(places[:, 2]) * np.exp(-7 * (offsets**2).sum(axis=1))
    best = places[np.argsort(-scores, kind="stable")[:KEYPOINTS]]
    points = [found[tuple(place)] for place in best]
    for point in points:
        point.angle = 0
    return best.astype(np.float32), _rooted(sift.compute(grey, points)[1])


def _layout(grey: np.ndarray, margin: float, either_way: bool) -> np.ndarray:
    """Laid out like a SIFT descriptor, so that it mirrors like one."""
    top, left = (int(length * margin) for length in grey.shape)
    grey = grey[top : grey.shape[0] - top, left : grey.shape[1] - left]
    square = cv2.GaussianBlur(cv2.resize(grey, (64, 64), interpolation=cv2.INTER_AREA), (0, 0), 1)
    down, across = np.array(np.gradient(square.astype(np.float32)))
    angles = np.arange(8) * np.pi / 4
    along = across[..., None] * np.cos(angles) + down[..., None] * np.sin(angles)
    along = np.abs(along) if either_way else along
    strength: np.ndarray = np.maximum(
        along - 0.7 * np.hypot(across, down)[..., None], 0
    )  # (64, 64, 8)
    return _rooted(strength.reshape(4, 16, 4, 16, 8).sum(axis=(1, 3)).ravel())


def _detail(pixels: np.ndarray) -> float:
    """Length of the edges over the width and height that they span: a square has 2."""
    edges = cv2.Canny(cv2.GaussianBlur(pixels, (0, 0), 1), 25, 60)
    *_, width, height = cv2.boundingRect(edges)
    return np.count_nonzero(edges) / max(1, width + height)


def signature_of(picture: Image.Image) -> Signature:
    cv2.setNumThreads(0)  # the caller has a process on every core
    thumbnail, file = scaled(picture, IMAGE_SIZE), io.BytesIO()
    thumbnail.save(file, "JPEG", quality=92)
    grey = np.asarray(thumbnail.convert("L"))
    layouts = np.stack([_layout(grey, *layout) for layout in LAYOUTS])
    detail = _detail(np.asarray(thumbnail))
    grain = max(1, IMAGE_SIZE / max(picture.size))
    return Signature(
        pixel_hash(picture), file.getvalue(), *_keypoints(grey), layouts, detail, grain
    )
