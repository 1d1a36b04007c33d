"""Affine transforms that may lay one thumbnail on another: turned, mirrored, scaled or cropped."""

import cv2
import numpy as np

from whosthat.audit.signatures import MIRRORED_BINS, TURNED_BINS, Signature

LIKE_KEYPOINTS, LIKE_LAYOUTS = 0.85, 0.9
FEWEST_MATCHES, PIXELS_OFF = 5, 2.0
MOST_SCALED, MOST_STRETCHED = 5, 2.1
REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 2e-3)
# Eight views of a layout: each turn, and then each turn upside down. And the same for points.
_VIEWS = np.vstack([TURNED_BINS, TURNED_BINS[:, MIRRORED_BINS]])
_TURNS = [np.linalg.matrix_power(np.array([[0, 1], [-1, 0]]), n) for n in range(4)]
_MOVES = [*_TURNS, *(np.diag([1, -1]) @ turn for turn in _TURNS)]


def _plausible(transform: np.ndarray) -> bool:
    longer, shorter = np.linalg.svd(transform[:, :2], compute_uv=False)
    return bool(shorter > 1 / MOST_SCALED and longer < min(MOST_SCALED, MOST_STRETCHED * shorter))


def by_keypoints(first: Signature, second: Signature) -> tuple[np.ndarray | None, int]:
    """The transform that the most keypoints agree on, and their number."""
    best, most = None, FEWEST_MATCHES - 1
    if min(len(first.points), len(second.points)) <= most:
        return None, 0
    ours, theirs = first.descriptors, second.descriptors.astype(np.float32)
    for view in (ours, ours.take(MIRRORED_BINS, axis=1)):
        likeness = view.astype(np.float32) @ theirs.T
        nearest = likeness.argmax(axis=1)
        mutual = np.flatnonzero(likeness.argmax(axis=0)[nearest] == np.arange(len(ours)))
        mutual = mutual[likeness[mutual, nearest[mutual]] > LIKE_KEYPOINTS * 512**2]
        if len(mutual) > most:
            transform, agreeing = cv2.estimateAffine2D(
                first.points[mutual],
                second.points[nearest[mutual]],
                ransacReprojThreshold=PIXELS_OFF,
                maxIters=100,
            )
            if transform is not None and agreeing.sum() > most and _plausible(transform):
                best, most = transform, int(agreeing.sum())
    return best, most if best is not None else 0


def like_views(first: Signature, second: Signature) -> list[int]:
    """Those of the eight in which the first picture's layout is like the second's."""
    ours, theirs = first.layouts[:, _VIEWS].astype(np.float32), second.layouts.astype(np.float32)
    likeness = (ours @ theirs[..., None])[..., 0] / 512**2  # (layouts, views)
    return sorted({int(row.argmax()) for row in likeness if row.max() > LIKE_LAYOUTS})


def frame_on_frame(first: np.ndarray, second: np.ndarray, view: int) -> np.ndarray:
    ours, theirs = np.array(first.shape[1::-1]), np.array(second.shape[1::-1])
    linear = theirs[:, None] * _MOVES[view] / ours
    return np.c_[linear, (theirs - 1) / 2 - linear @ (ours - 1) / 2]


def _edge_strength(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (0, 0), 1.2)
    return np.sqrt(cv2.magnitude(*(cv2.Sobel(grey, cv2.CV_32F, x, 1 - x) for x in (0, 1))))


def refined(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Keypoints can be a pixel off, and an overlay that is spoils the match of thin lines."""
    edges, start = (_edge_strength(first), _edge_strength(second)), transform.astype(np.float32)
    try:
        better = cv2.findTransformECC(*edges, start, cv2.MOTION_AFFINE, REFINING)[1]
    except cv2.error:  # it did not converge
        return transform
    return better if _plausible(better) else transform


def displacements(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> list[float]:
    """For each view: how far a corner lies from its place in the frame, as a share of the side."""
    corners = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]]) * [*first.shape[1::-1], 1]
    frames = np.stack([frame_on_frame(first, second, view) for view in range(len(_VIEWS))])
    return (np.abs((transform - frames) @ corners.T).max(axis=(1, 2)) / max(second.shape)).tolist()
