"""Rounds against the model. A round follows from its number and a secret, so none is stored."""

import secrets
from typing import Any

import numpy as np

from whosthat.config.data import Tier
from whosthat.data.species import plain_name
from whosthat.identify.released import Released
from whosthat.imaging.decode import read_frames
from whosthat.imaging.noise import add_noise
from whosthat.imaging.silhouette import silhouette_of
from whosthat.vlm.parsing import NameParser
from whosthat.web.artwork import Artwork


class Quiz:
    def __init__(self, model: Released, artwork: Artwork, tiers: dict[str, Tier]) -> None:
        known = zip(model.card["labels"], model.card["numbers"], strict=True)
        self.species = [(label, number) for label, number in known if number in artwork]
        self.tiers: dict[str, Tier | None] = {"clean": None, **tiers}
        self._model, self._artwork, self._secret = model, artwork, secrets.randbits(128)
        self._parse = NameParser(model.card["labels"])

    def _round(self, number: int, tier: str) -> tuple[str, int, np.ndarray]:
        rng = np.random.default_rng([self._secret, number])
        label, species = self.species[rng.integers(len(self.species))]
        (frame,) = read_frames(self._artwork[species], [0])
        pixels, noise = silhouette_of(frame, self._model.steps["size"]), self.tiers[tier]
        return label, species, add_noise(pixels, noise, rng) if noise else pixels

    def picture(self, number: int, tier: str) -> np.ndarray:
        return self._round(number, tier)[2]

    def reveal(self, number: int, tier: str, typed: str) -> dict[str, Any]:
        """The model sees the pixels that the player saw. Either Nidoran may go without its sign."""
        label, species, pixels = self._round(number, tier)
        spellings = plain_name(label), plain_name(label.rstrip("♀♂"))
        right = plain_name(typed) in spellings or self._parse(typed) == label
        (guess,) = self._model.answer(pixels, 1).guesses
        verdicts = {"right": right, "model_guess": guess.label, "model_right": guess.label == label}
        return {"label": label, "number": species, **verdicts}
