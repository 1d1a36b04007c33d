"""Ways to lay one thumbnail over another, each as a (2, 3) affine transform."""

import cv2
import numpy as np

from whosthat.duplicates.signature import MIRRORED_BINS, Signature

LIKE_KEYPOINTS = 0.85
FEWEST_MATCHES, PIXELS_OFF = 4, 2.0
REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)


def frame_on_frame(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """As they are, and mirrored."""
    down, across = np.divide(second.shape[:2], first.shape[:2])
    vertical, shift = [0, down, (down - 1) / 2], (across - 1) / 2
    rows = [[across, 0, shift], [-across, 0, second.shape[1] - 1 - shift]]
    return [np.array([horizontal, vertical]) for horizontal in rows]


def _plausible(transform: np.ndarray) -> bool:
    (across, lean), (tilt, down) = transform[:, :2]
    across = abs(across)
    upright = max(abs(lean), abs(tilt)) < 0.3 * min(across, down)
    return bool(upright and 0.25 < down < 4 and 0.5 < across / down < 2)


def by_keypoints(first: Signature, second: Signature) -> tuple[np.ndarray | None, int]:
    """The transform that the most keypoints agree on, and their number."""
    best, most = None, FEWEST_MATCHES - 1
    if min(len(first.points), len(second.points)) <= most:
        return None, 0
    ours, theirs = first.descriptors.astype(np.float32), second.descriptors.astype(np.float32)
    for view in (ours, ours[:, MIRRORED_BINS]):
        likeness = view @ theirs.T
        nearest = likeness.argmax(axis=1)
        mutual = np.flatnonzero(likeness.argmax(axis=0)[nearest] == np.arange(len(ours)))
        mutual = mutual[likeness[mutual, nearest[mutual]] > LIKE_KEYPOINTS * 512**2]
        if len(mutual) > most:
            transform, agreeing = cv2.estimateAffine2D(
                first.points[mutual, :2],
                second.points[nearest[mutual], :2],
                ransacReprojThreshold=PIXELS_OFF,
                maxIters=300,
            )
            if transform is not None and _plausible(transform) and agreeing.sum() > most:
                best, most = transform, int(agreeing.sum())
    return best, most


def _edge_strength(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (0, 0), 1)
    slopes = (cv2.Sobel(grey, cv2.CV_32F, across, 1 - across) for across in (0, 1))
    return np.sqrt(np.hypot(*slopes))


def refined(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Keypoints can be a pixel off, and an overlay that is spoils the match of thin lines."""
    edges, start = (_edge_strength(first), _edge_strength(second)), transform.astype(np.float32)
    try:
        better = cv2.findTransformECC(*edges, start, cv2.MOTION_AFFINE, REFINING)[1]
    except cv2.error:  # it did not converge
        return transform
    return better if _plausible(better) else transform
