"""Intersection over union of outlines, on packed bits: exact, and the same on every machine."""

import numpy as np

from whosthat.imaging.silhouette import outline_mask


def pack(pixels: np.ndarray) -> np.ndarray:
    """(n, side, side) grey to (n, 2, words): each outline and its mirror image as bits."""
    masks = outline_mask(pixels)
    both = np.stack([masks, masks[:, :, ::-1]], axis=1).reshape(len(masks), 2, -1)
    bits = np.packbits(both, axis=2)
    return np.pad(bits, [(0, 0), (0, 0), (0, -bits.shape[2] % 8)]).view(np.uint64)


def iou(outline: np.ndarray, others: np.ndarray) -> np.ndarray:
    """IoU of one packed outline with each other one (column 0) and its mirror image (column 1)."""
    shared = np.bitwise_count(others & outline[0]).sum(axis=2)
    return shared / np.bitwise_count(others | outline[0]).sum(axis=2)
