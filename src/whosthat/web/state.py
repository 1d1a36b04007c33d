"""What the page's requests draw on: models, artwork and the quiz. Each needs its files."""

import base64
import io
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from whosthat.config.data import Tier
from whosthat.config.params import Project, load_params
from whosthat.data.shards import Shards
from whosthat.data.species import plain_name
from whosthat.deploy.predictor import KINDS, OnnxClassifier
from whosthat.errors import WhosthatError
from whosthat.identify import Identifier
from whosthat.imaging.decode import read_frames
from whosthat.imaging.noise import add_noise
from whosthat.imaging.preprocess import picture_of
from whosthat.imaging.silhouette import silhouette_of
from whosthat.storage import INDEX
from whosthat.vlm.index import SpeciesIndex
from whosthat.vlm.parsing import NameParser
from whosthat.workspace import pipeline_roots

STYLES = ["artwork", "dream-world", "game", "animated-front"]  # the finest first
_verified = cache(Shards)  # the quiz and the answers may draw on one folder
GUESSES, ARTWORK_SIZE = 5, 192


def png_of(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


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
    def __init__(self, model: OnnxClassifier, artwork: Artwork, tiers: dict[str, Tier]) -> None:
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


@contextmanager
def _optional(part: str) -> Iterator[None]:
    try:
        yield
    except (WhosthatError, ImportError) as error:
        print(f"Left out {part}: {error}", file=sys.stderr)


class AppState:
    def __init__(self, model: str | None) -> None:
        roots, tiers = pipeline_roots(), dict[str, Tier]()
        self._identifier, self.artwork = Identifier(model), Artwork([])
        # Opened now, so that a damaged file stops the server, and not each request.
        opened = [self._identifier.models[k] for k in KINDS if k in self._identifier.models]
        self.models = {model.kind: model.card["record"] for model in opened}
        self.has_own_classes = not any(model.species for model in opened)
        self.title = "Image classifier" if self.has_own_classes else "Who's that Pokémon?"
        with _optional("the project's name"):
            if self.has_own_classes and (path := roots[0] / "params.yaml").exists():
                name = load_params(path).project.name
                self.title = self.title if name == Project().name else name
        self.quiz: Quiz | None = None
        self.species_index: SpeciesIndex | None = None
        with _optional("the artwork"):
            self.artwork = Artwork(roots)
        with _optional("the noise tiers"):
            if (path := roots[0] / "params.yaml").exists():
                tiers = getattr(load_params(path), "tiers", {})
        with _optional("the quiz"):
            if "silhouette" in self._identifier.models:
                player = self._identifier.models["silhouette"]
                home = player.path.resolve().parent.parent  # an enrolled file may lie anywhere
                has_own = (home / "data/raw" / INDEX).exists()
                quiz = Quiz(player, Artwork([home]) if has_own else self.artwork, tiers)
                self.quiz = quiz if quiz.species else None
        with _optional("look-alikes"):
            if any((root / "data/vlm/retrieval" / INDEX).exists() for root in roots):
                (index := SpeciesIndex(roots)).require_model()
                self.species_index = index

    def _with_artwork(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [entry | {"artwork": entry["number"] in self.artwork} for entry in entries]

    def identify(self, picture: bytes, with_seen: bool) -> dict[str, Any]:
        facts = (answer := self._identifier.identify(picture, GUESSES)).as_json()
        if with_seen:
            facts["seen"] = base64.b64encode(png_of(Image.fromarray(answer.seen))).decode()
        return facts | {"guesses": self._with_artwork(facts["guesses"])}

    def lookalike(self, pictures: list[bytes]) -> dict[str, Any]:
        assert self.species_index
        vectors = [self.species_index.vector_of(picture) for picture in pictures]
        pooled = self.species_index.rankings(vectors, "standardised", GUESSES)[-1]
        return {"pooled": len(vectors), "lookalikes": self._with_artwork(pooled)}

    def portrait(self, number: int) -> bytes:
        return png_of(picture_of(self.artwork[number], ARTWORK_SIZE))
