"""Pairs worth a close look, in time n log n: no picture meets all the others."""

from collections.abc import Iterator, Sequence

import numpy as np

from whosthat.audit.signatures import LAYOUTS, MIRRORED_BINS, TURNED_BINS, Signature

TREES, LEAF = 4, 512
FEWEST_VOTES, MOST_CANDIDATES = 2, 6
NEIGHBOURS = 3
LIKE_KEYPOINTS, LIKE_LAYOUTS = 0.9, 0.91
CHUNK = 65_536

_LEFT = np.flatnonzero(np.arange(128) < MIRRORED_BINS)
_RIGHT = MIRRORED_BINS[_LEFT]


def _halves(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part that mirroring keeps, and the part whose sign it flips."""
    left, right = (descriptors[:, bins] / np.float32(512 * 2**0.5) for bins in (_LEFT, _RIGHT))
    return left + right, left - right


def _leaves(
    descriptors: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve the rows again and again, along directions that mirroring does not affect."""
    if len(rows) <= LEAF:
        yield rows
        return
    sample = _halves(descriptors[rng.choice(rows, 64)])[0]
    sample -= sample.mean(axis=0)
    direction = np.empty(128, np.float32)  # one step of power iteration: toward a wide spread
    direction[_LEFT] = direction[_RIGHT] = sample.T @ (sample @ rng.standard_normal(64))
    pieces = np.array_split(rows, len(rows) // CHUNK + 1)
    heights = np.concatenate([descriptors[piece] @ direction for piece in pieces])
    for half in np.array_split(rows[np.argsort(heights, kind="stable")], 2):
        yield from _leaves(descriptors, half, rng)


def _neighbours(
    descriptors: np.ndarray, pictures: np.ndarray, trees: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each descriptor, the pictures that own its nearest ones or -1, and how near they are."""
    found = np.full((len(descriptors), NEIGHBOURS), -1, np.int32)
    nearness = np.full(found.shape, floor, np.float32)
    for tree in range(trees):
        for rows in _leaves(descriptors, np.arange(len(pictures)), np.random.default_rng(tree)):
            kept, flipped = _halves(descriptors[rows])
            likeness = np.abs(flipped @ flipped.T)
            likeness += kept @ kept.T
            theirs, places = pictures[rows], np.arange(len(rows))
            likeness[theirs[:, None] == theirs] = 0
            best, known = nearness[rows], found[rows]
            for _ in range(NEIGHBOURS):
                nearest = likeness.argmax(axis=1)
                value, picture = likeness[places, nearest], theirs[nearest]
                likeness[places, nearest] = 0
                weakest = best.argmin(axis=1)
                new = (value > best[places, weakest]) & (known != picture[:, None]).all(axis=1)
                best[new, weakest[new]], known[new, weakest[new]] = value[new], picture[new]
            nearness[rows], found[rows] = best, known
    return found, nearness


def _by_keypoints(signatures: Sequence[Signature]) -> Iterator[tuple[int, int]]:
    counts = [len(signature.points) for signature in signatures]
    descriptors = np.concatenate([signature.descriptors for signature in signatures])
    if not len(descriptors):
        return
    pictures = np.repeat(np.arange(len(signatures), dtype=np.int32), counts)
    found, _ = _neighbours(descriptors, pictures, TREES, LIKE_KEYPOINTS)
    for picture, own in enumerate(np.split(found, np.cumsum(counts)[:-1])):
        matched = own >= 0
        others, voters = np.unique(own[matched], return_inverse=True)
        # A keypoint that many pictures have is part of a shared backdrop or logo.
        rarity = np.repeat(np.maximum(matched.sum(axis=1), 1) ** -2.0, matched.sum(axis=1))
        votes = np.bincount(voters)
        scores = np.bincount(voters, rarity) * (votes >= FEWEST_VOTES)
        for place in np.argsort(-scores, kind="stable")[:MOST_CANDIDATES]:
            if scores[place]:
                yield picture, int(others[place])


def _by_layout(signatures: Sequence[Signature], part: int) -> Iterator[tuple[int, int]]:
    """Each picture enters in four turns, and keeps the nearest that any of them finds."""
    layouts = np.concatenate([signature.layouts[part][TURNED_BINS] for signature in signatures])
    found = _neighbours(layouts, np.arange(len(layouts)) // 4, TREES, LIKE_LAYOUTS)
    for picture, (others, nearness) in enumerate(
        zip(*(a.reshape(len(signatures), -1) for a in found), strict=True)
    ):
        nearest = dict.fromkeys(others[np.argsort(-nearness, kind="stable")].tolist())
        yield from ((picture, other) for other in [*nearest][:NEIGHBOURS] if other >= 0)


def candidate_pairs(signatures: Sequence[Signature]) -> list[tuple[int, int]]:
    pairs = set(_by_keypoints(signatures))
    for part in range(len(LAYOUTS)):
        pairs.update(_by_layout(signatures, part))
    return sorted({(min(pair), max(pair)) for pair in pairs})
