"""Is one picture a copy of another, judged by those two alone?

The thresholds were set on one half of each set in docs/results.md.
"""

from typing import NamedTuple

import numpy as np

from whosthat.audit import alignment
from whosthat.audit.overlay import Overlay
from whosthat.audit.signatures import Signature

# Shares of the edges: worth refining, enough with other evidence, and enough alone.
PROMISING, ALIKE, SAME = 0.36, 0.55, 0.75
SAME_TEXTURE, SAME_COLOURS, SAME_SUBJECT, WHOLE_SUBJECT = 0.88, 0.975, 0.95, 0.98  # correlations
OTHER_SUBJECT = 0.008  # share of the frame
TINY, SOFT_TEXTURE, SOFT_COLOURS = 80, 0.77, 0.9  # compression spoils much of so few pixels
FEW_MATCHES, SAME_SCENE, MANY_MATCHES = 10, 16, 30
# Any two eggs share their edges once they are aligned, and any two discs their texture too.
SIMPLE_DETAIL, SIMPLE_TEXTURE = 4.5, 0.9
PLAIN_DETAIL, PLAIN_COLOURS, PLAIN_DISPLACEMENT = 3.2, 0.985, 0.02
CAMERA_ZOOM, CAMERA_DISPLACEMENT = 0.06, 0.12


class Match(NamedTuple):
    """Of two pictures that show the same object or scene."""

    is_copy: bool = False
    difference: float = 0  # the largest local one, in grey levels
    same_camera: bool = False  # they have one size, scale and background
    same_place: bool = False  # and little has moved


def _halved(transform: np.ndarray) -> np.ndarray:
    linear = transform[:, :2]
    return np.c_[linear, (transform[:, 2] + linear.sum(axis=1) / 2 - 0.5) / 2]


def _best_overlay(
    first: Signature, second: Signature, matched: np.ndarray | None
) -> Overlay | None:
    """Most pairs fail, so they are first tried at half the size."""
    views = alignment.like_views(first, second)
    if matched is None and not views:
        return None
    small = first.pixels(halved=True), second.pixels(halved=True)
    ways = [Overlay(*small, alignment.frame_on_frame(*small, view)) for view in views]
    ways += [] if matched is None else [Overlay(*small, _halved(matched))]
    best = int(np.argmax([way.shared_edges for way in ways]))
    if ways[best].shared_edges < PROMISING:
        return None
    pair = first.pixels(), second.pixels()
    transform = alignment.frame_on_frame(*pair, views[best]) if views[best:] else matched
    assert transform is not None
    tried = Overlay(*pair, transform), Overlay(*pair, alignment.refined(*pair, transform))
    return max(tried, key=lambda overlay: overlay.shared_edges)


def _is_copy(
    overlay: Overlay, pair: tuple[Signature, Signature], matches: int, moved: float
) -> bool:
    """The less there is in a picture, the more of it must agree."""
    detail, is_tiny = min(one.detail for one in pair), min(max(one.size) for one in pair) <= TINY
    edges, texture, colours = (
        overlay.shared_edges,
        overlay.texture_correlation(),
        overlay.correlation(),
    )
    if detail < PLAIN_DETAIL and matches < MANY_MATCHES:
        is_placed = matches >= FEW_MATCHES or moved < PLAIN_DISPLACEMENT
        agrees = is_placed and colours >= PLAIN_COLOURS and texture >= SAME_TEXTURE
    elif detail < SIMPLE_DETAIL and matches < (FEW_MATCHES if is_tiny else SAME_SCENE):
        agrees = edges >= SAME and texture >= SIMPLE_TEXTURE
    elif (subject := overlay.subject_correlation()) >= WHOLE_SUBJECT:
        return True  # whatever lies around it
    else:
        is_soft = is_tiny and colours >= SOFT_COLOURS and texture >= SOFT_TEXTURE
        is_textured = texture >= SAME_TEXTURE and (
            matches >= FEW_MATCHES or colours >= SAME_COLOURS
        )
        agrees = (
            edges >= SAME
            or subject >= SAME_SUBJECT
            or is_textured
            or (is_soft and matches >= FEW_MATCHES)
        )
    return agrees and overlay.other_subject() < OTHER_SUBJECT


def compare(first: Signature, second: Signature) -> Match | None:
    matched, matches = alignment.by_keypoints(first, second)
    overlay = _best_overlay(first, second, matched)
    if overlay is None or overlay.shared_edges < ALIKE:
        return Match() if matches >= SAME_SCENE else None
    pair, transform = (first.pixels(), second.pixels()), overlay.transform
    moves = alignment.displacements(*pair, transform)
    is_copy = _is_copy(overlay, (first, second), matches, min(moves))
    if not is_copy and overlay.shared_edges < SAME and matches < FEW_MATCHES:
        return None
    zooms = [
        *np.linalg.svd(transform[:, :2], compute_uv=False),
        *np.divide(first.size, second.size),
    ]
    same_camera = bool(np.abs(np.log(zooms)).max() < CAMERA_ZOOM and overlay.same_background)
    return Match(
        is_copy,
        round(overlay.local_difference(), 2),
        same_camera,
        same_camera and moves[0] < CAMERA_DISPLACEMENT,
    )
