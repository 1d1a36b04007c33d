"""The quiz, and the artwork that it and the answers show."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA

from whosthat.config.data import Tier
from whosthat.data.shards import Shards
from whosthat.data.species import plain_name, species_names
from whosthat.deploy.predictor import OnnxClassifier
from whosthat.imaging.decode import read_frames
from whosthat.imaging.noise import add_noise
from whosthat.imaging.silhouette import silhouette_of
from whosthat.storage import INDEX, digest_of
from whosthat.vlm.parsing import NameParser
from whosthat.workspace import STARTER

STYLES = ["artwork", "dream-world", "game", "animated-front"]  # the finest first
LETTERS_PER_SLIP = 4
_verified = cache(Shards)  # the quiz and the answers may draw on one folder


class Artwork:
    def __init__(self, roots: Iterable[Path]) -> None:
        folders = [root / "data/raw" for root in roots if (root / "data/raw" / INDEX).exists()]
        self._stores = [_verified(folder.resolve()) for folder in folders]
        self._places: dict[int, tuple[int, int]] = {}
        if self._stores:
            files = pd.concat(dict(enumerate(store.manifest for store in self._stores)))
            files = files.assign(fine=pd.Index(STYLES).get_indexer(files["style"])).query(
                "fine >= 0"
            )
            files = files.assign(variant=files["form"] != "default")
            files = files.sort_values(["fine", "variant"], kind="stable").drop_duplicates("species")
            self._places = dict(zip(files["species"], files.index, strict=True))

    def __contains__(self, number: int | None) -> bool:
        return number in self._places

    def __getitem__(self, number: int) -> bytes:
        store, row = self._places[number]
        return self._stores[store].item(row).tobytes()


class Quiz:
    """A round follows from its number alone, so it outlasts a restart of the server."""

    def __init__(self, model: OnnxClassifier, artwork: Artwork, tiers: dict[str, Tier]) -> None:
        known = zip(model.card["labels"], model.card["numbers"], strict=True)
        self.species = [(label, number) for label, number in known if number in artwork]
        self.tiers: dict[str, Tier | None] = {"clean": None, **tiers}
        self.digest = digest_of(self.species)[:8]  # with other species, a number is another round
        self._model, self._artwork = model, artwork
        names = [*species_names(STARTER / "species.csv").values(), *model.card["labels"]]
        self._parse, self._plain = NameParser(names), {plain_name(name) for name in names}

    def _round(self, number: int, tier: str) -> tuple[str, int, np.ndarray]:
        rng = np.random.default_rng(number)
        label, species = self.species[rng.integers(len(self.species))]
        (frame,) = read_frames(self._artwork[species], [0])
        pixels, noise = silhouette_of(frame, self._model.steps["size"]), self.tiers[tier]
        return label, species, add_noise(pixels, noise, rng) if noise else pixels

    def picture(self, number: int, tier: str) -> np.ndarray:
        return self._round(number, tier)[2]

    def is_right(self, typed: str, label: str) -> bool:
        """A slip is forgiven unless another name is as near. Nidoran may go without its sign."""
        if (plain := plain_name(typed)) == plain_name(label.rstrip("♀♂")):
            return True
        slips = {name: OSA.distance(plain, name) for name in self._plain}
        fewest = min(slips.values())
        nearest = [name for name, count in slips.items() if count == fewest]
        if fewest <= len(nearest[0]) // LETTERS_PER_SLIP:
            return nearest == [plain_name(label)]
        return self._parse(typed) == label  # such as "It's Mister Mime"

    def reveal(self, number: int, tier: str, typed: str) -> dict[str, Any]:
        """The model sees the pixels that the player saw."""
        label, species, pixels = self._round(number, tier)
        (guess,) = self._model.answer(pixels, 1).guesses
        verdicts = {"right": self.is_right(typed, label), "model_right": guess.label == label}
        return {"label": label, "number": species, "model_guess": guess.label, **verdicts}
