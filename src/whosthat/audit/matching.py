"""Is one picture a copy of another? Align their thumbnails, and compare their edges."""

import cv2
import numpy as np

from whosthat.audit.signatures import MIRRORED_BINS, Signature
from whosthat.imaging.preprocess import rim

LIKE_KEYPOINTS = 0.85
FEWEST_MATCHES, PIXELS_OFF = 4, 2.0
REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
SAME = 0.75  # chosen on the plants of `benchmarks/audit_quality.py --tuning`
WORTH_A_SECOND_LOOK = 0.5
EDGE = 3.0  # grey levels a pixel from which a slope starts to count as an edge
MIDDLE = 0.17  # spread of the weights; a shared backdrop or frame must not make two pictures one
SMALLEST_OVERLAP = 0.4
# Any two circles match once they are aligned. Pictures so plain must match in place and colour.
PLAIN_DETAIL, PLAIN_MATCHES, PLAIN_CORRELATION = 3.2, 30, 0.985
FLAT, SMALLEST_SUBJECT, SUBJECT_CORRELATION = 20, 0.05, 0.95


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
    border = rim(second)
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
    matched, matches = by_keypoints(first, second)
    in_place = frame_on_frame(ours, theirs)
    if min(first.detail, second.detail) < PLAIN_DETAIL and matches < PLAIN_MATCHES:
        return any(_correlation(ours, theirs, frame) >= PLAIN_CORRELATION for frame in in_place)

    def same_under(transform: np.ndarray) -> bool:
        if (share := shared_edges(ours, theirs, transform)) >= SAME:
            return True
        if share < WORTH_A_SECOND_LOOK:
            return False
        better = refined(ours, theirs, transform)
        return shared_edges(ours, theirs, better) >= SAME or any(
            _holds_subject(ours, theirs, way)
            or _holds_subject(theirs, ours, cv2.invertAffineTransform(way))
            for way in (transform, better)
        )

    return any(map(same_under, in_place if matched is None else [matched, *in_place]))
