"""The one step from stored pixels to a model's input, for training and for ONNX alike."""

import numpy as np

MIDDLE = 127.5


def to_input(pixels: np.ndarray) -> np.ndarray:
    """(n, side, side) bytes to (n, 1, side, side) floats from -1 (black) to 1 (white)."""
    return pixels[:, None].astype(np.float32) / np.float32(MIDDLE) - np.float32(1)
