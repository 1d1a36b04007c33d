"""The species' vectors, and the spaces in which they are compared. Needs only the base install."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whosthat.imaging.preprocess import picture_of, square_pixels
from whosthat.storage import Bundle

SPACES = ("raw", "standardised", "controlled")


def shown(content: bytes, image_size: int) -> np.ndarray:
    """Trimmed, so that margins do not tell the styles apart."""
    return square_pixels(picture_of(content, 2 * image_size), image_size, trim=True)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def cosines(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return unit(these) @ unit(those).T


def standardised(vectors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A direction in which the reference does not vary counts for nothing."""
    spread = reference.std(axis=0)
    return (vectors - reference.mean(axis=0)) / np.where(spread > 1e-6, spread, np.inf)


def ranks_of(scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The place of one column in each row, from 1 for the highest. Ties share their places."""
    own = np.take_along_axis(scores, columns[:, None], axis=1)
    return (scores > own).sum(axis=1) + ((scores == own).sum(axis=1) + 1) / 2


@dataclass(frozen=True)
class Vectors:
    """Arrays are (pictures, layers, width). `low_rows` gives each low picture's species."""

    names: list[str]
    numbers: np.ndarray
    high: np.ndarray
    low: np.ndarray
    low_rows: np.ndarray
    control: np.ndarray

    @classmethod
    def read(cls, folder: Path, prefix: str = "") -> "Vectors":
        bundle = Bundle(folder)
        names, numbers, low_rows = (bundle.facts[key] for key in ("names", "numbers", "low_rows"))
        high, low, control = (bundle.array(prefix + key) for key in ("high", "low", "control"))
        return cls(names, np.array(numbers), high, low, np.array(low_rows), control)

    @property
    def layers(self) -> range:
        return range(self.high.shape[1])

    def placed(self, layer: int, space: str, others: np.ndarray | None = None) -> np.ndarray:
        """The species' high pictures, or other pictures' vectors, in one of the study's spaces."""
        vectors = (self.high if others is None else others)[:, layer]
        if space == "standardised":
            return standardised(vectors, self.high[:, layer])
        return vectors - self.control[:, layer].mean(axis=0) if space == "controlled" else vectors

    def similarities(self, layer: int, space: str) -> np.ndarray:
        placed = self.placed(layer, space)
        return cosines(placed, placed)


def lookalikes(vectors: Vectors, layer: int, space: str, pictures: np.ndarray) -> np.ndarray:
    """(pictures + 1, species) cosines. The last row pools the pictures, each with one vote."""
    placed = unit(vectors.placed(layer, space, pictures))
    return cosines(np.vstack([placed, placed.mean(axis=0)]), vectors.placed(layer, space))
