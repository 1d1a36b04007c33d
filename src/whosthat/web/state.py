"""What the page's requests draw on: models, artwork and the quiz. Each needs its files."""

import base64
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image

from whosthat.config.data import Tier
from whosthat.config.params import Project, load_params
from whosthat.deploy.predictor import KINDS
from whosthat.errors import UnreadableImage, WhosthatError
from whosthat.identify import Identifier
from whosthat.imaging.preprocess import picture_of
from whosthat.storage import INDEX
from whosthat.vlm.index import SpeciesIndex
from whosthat.web.quiz import Artwork, Quiz
from whosthat.workspace import pipeline_roots

GUESSES, ARTWORK_SIZE, PREVIEW_SIZE = 5, 192, 480


def png_of(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


@contextmanager
def _optional(part: str) -> Iterator[None]:
    try:
        yield
    except (WhosthatError, ImportError) as error:
        print(f"Left out {part}: {error}", file=sys.stderr)


def preview_of(content: bytes) -> bytes:
    """For the formats that a browser cannot show."""
    return png_of(picture_of(content, PREVIEW_SIZE))


class AppState:
    def __init__(self, model: str | None) -> None:
        roots, tiers = pipeline_roots(), dict[str, Tier]()
        self._identifier, self.artwork = Identifier(model), Artwork([])
        # Opened now, so that a damaged file stops the server, and not each request.
        opened = [self._identifier.models[k] for k in KINDS if k in self._identifier.models]
        self.models = {model.kind: model.card["record"] for model in opened}
        self.has_own_classes = not any(model.species for model in opened)
        self.title = "Image classifier" if self.has_own_classes else "Who's that Pokémon?"
        with _optional("the project's name and noise tiers"):
            if (path := roots[0] / "params.yaml").exists():
                params = load_params(path)
                tiers = getattr(params, "tiers", {})
                if self.has_own_classes and params.project.name != Project().name:
                    self.title = params.project.name
        self.quiz: Quiz | None = None
        self.species_index: SpeciesIndex | None = None
        with _optional("the artwork"):
            self.artwork = Artwork(roots)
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

    def lookalike(self, files: list[tuple[str, bytes]]) -> dict[str, Any]:
        """A bad file is named, and the others are pooled."""
        assert self.species_index
        vectors, left_out = [], []
        for name, content in files:
            try:
                vectors.append(self.species_index.vector_of(content))
            except UnreadableImage as error:
                left_out.append({"path": name, "error": str(error)})
        if not vectors:
            raise UnreadableImage("; ".join(": ".join(filter(None, f.values())) for f in left_out))
        pooled = self._with_artwork(
            self.species_index.rankings(vectors, "standardised", GUESSES)[-1]
        )
        return {"pooled": len(vectors), "lookalikes": pooled, "left_out": left_out}

    def portrait(self, number: int) -> bytes:
        return png_of(picture_of(self.artwork[number], ARTWORK_SIZE))
