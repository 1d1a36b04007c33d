"""What a model says about one picture."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Guess:
    label: str
    number: int | None  # in the Pokédex; None for a user's own class
    probability: float


@dataclass(frozen=True)
class Answer:
    model: str  # the ONNX file
    kind: str  # silhouette or colour
    classes: int
    sure: bool
    guesses: list[Guess]
    seen: np.ndarray = field(repr=False, compare=False)  # the pixels that the model was given

    def as_json(self) -> dict[str, Any]:
        facts = {key: value for key, value in vars(self).items() if key != "seen"}
        return facts | {"guesses": [asdict(guess) for guess in self.guesses]}
