"""What is kept of a picture in order to compare it: a thumbnail, keypoints and its layout."""

import io
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from PIL import Image

from whosthat.imaging.preprocess import bounded, pixel_hash, scaled

IMAGE_SIZE, KEYPOINT_SIZE = 128, 96  # SIFT doubles its image, so a smaller one will do
KEYPOINTS = 96
# The margin left out, and whether dark on light counts as light on dark. Another background
# spares the very middle, and elsewhere may turn the outline around.
LAYOUTS = ((0, False), (0.25, True), (0.35, False))
# Where each of SIFT's 4×4×8 bins goes when the picture is mirrored, and when a layout is turned
# anticlockwise by none to three quarters. A keypoint turns with its picture.
_BINS = np.arange(128).reshape(4, 4, 8)
MIRRORED_BINS = _BINS[::-1, :, -np.arange(8)].ravel()
TURNED_BINS = np.stack([np.roll(np.rot90(_BINS, n), -2 * n, axis=2).ravel() for n in range(4)])
_DIRECTIONS = np.stack([wave(np.arange(8) * np.pi / 4) for wave in (np.cos, np.sin)], dtype="f")
# Cells overlap, so that an edge that moves a little does not jump from one to the next.
_CELLS = np.maximum(0, 1 - abs(np.arange(32) - np.arange(3.5, 32, 8)[:, None]) / 8, dtype="f")


@dataclass(frozen=True)
class Signature:
    pixel_hash: str
    thumbnail: bytes  # a JPEG file: a tenth of the memory of its pixels
    points: np.ndarray  # (keypoints, 2): x and y in the thumbnail
    descriptors: np.ndarray  # (keypoints, 128) bytes
    layouts: np.ndarray  # (3, 128) bytes: descriptors of the whole frame and of its middle
    size: tuple[int, int]  # of the picture
    detail: float

    def as_arrays(self) -> dict[str, np.ndarray]:
        """In few parts, since each takes time to read."""
        numbers = np.r_[self.size, self.detail, self.points.ravel()].astype(np.float32)
        bins = np.vstack([self.layouts, self.descriptors])
        return {"thumbnail": np.frombuffer(self.thumbnail, np.uint8), "bins": bins, "n": numbers}

    @classmethod
    def from_arrays(cls, pixel_hash: str, arrays: dict[str, np.ndarray]) -> Self:
        thumbnail, bins, numbers = arrays.values()
        (width, height, detail), points = numbers[:3].tolist(), numbers[3:].reshape(-1, 2)
        parts = points, bins[len(LAYOUTS) :], bins[: len(LAYOUTS)]
        return cls(pixel_hash, thumbnail.tobytes(), *parts, (int(width), int(height)), detail)

    def pixels(self, halved: bool = False) -> np.ndarray:
        mode = cv2.IMREAD_REDUCED_COLOR_2 if halved else cv2.IMREAD_COLOR
        pixels = cv2.imdecode(np.frombuffer(self.thumbnail, np.uint8), mode)
        assert pixels is not None
        return pixels


def _rooted(histograms: np.ndarray) -> np.ndarray:
    """Square roots of shares, as bytes: then a few strong edges do not decide the likeness."""
    shares = histograms / np.maximum(histograms.sum(axis=-1, keepdims=True), 1e-6)
    return (np.sqrt(shares) * 512).clip(0, 255).astype(np.uint8)


def _keypoints(thumbnail: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """SIFT, favouring the middle of the frame, where the subject usually is."""
    grey = bounded(thumbnail, KEYPOINT_SIZE)
    sift = cv2.SIFT.create(2 * KEYPOINTS, contrastThreshold=0.015, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(np.asarray(grey), None)
    if not found:
        return np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8)
    facts = np.array([(*point.pt, point.angle, point.size, point.response) for point in found])
    places = (facts[:, :2] + 0.5) / grey.size
    scores = facts[:, 4] * np.sqrt(facts[:, 3]) * np.exp(-7 * ((places - 0.5) ** 2).sum(axis=1))
    best = np.lexsort([*facts.T, -scores])[:KEYPOINTS]
    return (places[best] * thumbnail.size - 0.5).astype(np.float32), _rooted(descriptors[best])


def _layout(grey: np.ndarray, margin: float, either_way: bool) -> np.ndarray:
    """Laid out like a SIFT descriptor, so that it mirrors like one."""
    top, left = (int(length * margin) for length in grey.shape)
    grey = grey[top : grey.shape[0] - top, left : grey.shape[1] - left].astype(np.float32)
    square = cv2.GaussianBlur(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA), (0, 0), 0.7)
    slopes = np.dstack([cv2.Sobel(square, -1, across, 1 - across) for across in (1, 0)])
    along = np.abs(slopes @ _DIRECTIONS) if either_way else slopes @ _DIRECTIONS
    strength = np.maximum(along - 0.7 * np.hypot(slopes[..., :1], slopes[..., 1:]), 0)
    return _rooted((_CELLS @ (_CELLS @ strength).reshape(32, -1)).ravel())


def _detail(pixels: np.ndarray) -> float:
    """Length of the edges over the width and height that they span: a square has 2."""
    edges = cv2.Canny(cv2.GaussianBlur(pixels, (0, 0), 1), 25, 60)
    *_, width, height = cv2.boundingRect(edges)
    return float(np.float32(np.count_nonzero(edges) / max(1, width + height)))


def signature_of(picture: Image.Image) -> Signature:
    cv2.setNumThreads(0)  # the caller has a process on every core
    thumbnail, file = scaled(picture, min(IMAGE_SIZE, 2 * max(picture.size))), io.BytesIO()
    thumbnail.save(file, "JPEG", quality=92)
    grey = thumbnail.convert("L")
    layouts = np.stack([_layout(np.asarray(grey), *layout) for layout in LAYOUTS])
    facts = (*_keypoints(grey), layouts, picture.size, _detail(np.asarray(thumbnail)))
    return Signature(pixel_hash(picture), file.getvalue(), *facts)
