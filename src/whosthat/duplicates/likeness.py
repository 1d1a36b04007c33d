"""Is one picture a copy of another? Lay them over each other, and compare their edges."""

import cv2
import numpy as np

from whosthat.duplicates import overlay
from whosthat.duplicates.signature import Signature

SAME = 0.75  # chosen on the plants of `benchmarks/audit_quality.py --tuning`
WORTH_A_SECOND_LOOK = 0.5
EDGE = 3.0  # grey levels a pixel from which a slope starts to count as an edge
MIDDLE = 0.17  # spread of the weights; a shared backdrop or frame must not make two pictures one
SMALLEST_OVERLAP = 0.4
# Any two circles match once they are aligned. Pictures so plain must match in place and colour.
PLAIN_DETAIL, PLAIN_MATCHES, PLAIN_CORRELATION = 3.2, 30, 0.985
FLAT, SMALLEST_SUBJECT, SUBJECT_CORRELATION = 20, 0.05, 0.95


def _edges(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's edge: its weight from 0 to 1, and its doubled direction as a unit vector.

    Doubling makes dark on light equal to light on dark, as another background requires.
    """
    smooth = cv2.GaussianBlur(pixels, (5, 5), 0.9)
    across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=1 / 8)
    down = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=1 / 8)
    mean = np.full((1, 3), 1 / 3, np.float32)
    xx, yy, xy = (cv2.transform(p, mean) for p in (across * across, down * down, across * down))
    energy, spread = xx + yy, np.sqrt((xx - yy) ** 2 + 4 * xy**2) + 1e-6
    return energy / (energy + EDGE**2), (xx - yy) / spread, 2 * xy / spread


def _bell(covered: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(covered)
    offsets = (np.arange(len(covered)) - places.mean()) / len(places)
    return np.exp(-((offsets / MIDDLE) ** 2) / 2).astype(np.float32)


def shared_edges(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> float:
    """The share of one picture's edges that the other has too, for whichever has fewer."""
    if (scale := abs(np.linalg.det(transform[:, :2])) ** 0.5) > 1:  # compare at the coarser scale
        first, second, scale = second, first, 1 / scale
        transform = cv2.invertAffineTransform(transform)
    size, frame = second.shape[1::-1], np.ones(first.shape[:2], np.uint8)
    overlap = cv2.warpAffine(frame, transform, size, flags=cv2.INTER_NEAREST)
    shares = overlap.mean(), overlap.sum() / scale**2 / frame.size
    if min(shares) < SMALLEST_OVERLAP / 2 or max(shares) < 2 * SMALLEST_OVERLAP:
        return 0
    if scale < 0.8:
        first = cv2.GaussianBlur(first, (0, 0), 0.4 / scale)
    laid = cv2.warpAffine(first, transform, size, borderMode=cv2.BORDER_REPLICATE)
    (ours, *our_way), (theirs, *their_way) = _edges(laid), _edges(second)
    shared = np.minimum(ours, theirs) * (our_way[0] * their_way[0] + our_way[1] * their_way[1])
    weights = overlap * _bell(overlap.max(axis=1))[:, None] * _bell(overlap.max(axis=0))
    fewer = min((weights * ours).sum(), (weights * theirs).sum())
    return float((weights * shared).sum() / max(fewer, 0.05 * weights.sum()))


def _correlation(
    first: np.ndarray, second: np.ndarray, transform: np.ndarray, part: np.ndarray | None = None
) -> float:
    """Brightening and tinting scale all channels alike and shift each, which leaves this at 1."""
    laid = cv2.warpAffine(first, transform, second.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    colours = [
        (p.reshape(-1, 3) if part is None else p[part]).astype(np.float32) for p in (laid, second)
    ]
    ours, theirs = (values - values.mean(axis=0) for values in colours)
    return float((ours * theirs).sum() / (np.sqrt((ours**2).sum() * (theirs**2).sum()) + 1))


def _holds_subject(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> bool:
    """If the second picture is a subject on one flat colour: does the first show that subject?"""
    border = np.concatenate([second[0], second[-1], second[:, 0], second[:, -1]])
    colour = np.median(border, axis=0)
    if (np.abs(border - colour) > FLAT).any(axis=1).mean() > 0.2:
        return False
    subject = (np.abs(second - colour) > FLAT).any(axis=2).astype(np.uint8)
    inside = cv2.erode(subject, np.ones((3, 3), np.uint8)) > 0  # its rim takes on the background
    large = inside.mean() >= SMALLEST_SUBJECT
    return bool(large and _correlation(first, second, transform, inside) >= SUBJECT_CORRELATION)


def _pixels(signature: Signature, grain: float) -> np.ndarray:
    """The thumbnail, made as soft as one of that grain."""
    pixels = cv2.imdecode(np.frombuffer(signature.thumbnail, np.uint8), cv2.IMREAD_COLOR)
    assert pixels is not None
    blur = 0.6 * (grain**2 - signature.grain**2) ** 0.5
    return cv2.GaussianBlur(pixels, (0, 0), blur) if blur else pixels


def are_copies(first: Signature, second: Signature) -> bool:
    ours, theirs = (_pixels(one, max(first.grain, second.grain)) for one in (first, second))
    matched, matches = overlay.by_keypoints(first, second)
    in_place = overlay.frame_on_frame(ours, theirs)
    if min(first.detail, second.detail) < PLAIN_DETAIL and matches < PLAIN_MATCHES:
        return any(_correlation(ours, theirs, frame) >= PLAIN_CORRELATION for frame in in_place)

    def same_under(transform: np.ndarray) -> bool:
        if (share := shared_edges(ours, theirs, transform)) >= SAME:
            return True
        if share < WORTH_A_SECOND_LOOK:
            return False
        better = overlay.refined(ours, theirs, transform)
        return shared_edges(ours, theirs, better) >= SAME or any(
            _holds_subject(ours, theirs, way)
            or _holds_subject(theirs, ours, cv2.invertAffineTransform(way))
            for way in (transform, better)
        )

    return any(map(same_under, in_place if matched is None else [matched, *in_place]))
