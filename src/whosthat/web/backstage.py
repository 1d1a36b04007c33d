"""What the page's requests draw on. Each part is there only if its files are."""

import base64
import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from PIL import Image

from whosthat.config.loading import load_params
from whosthat.config.params import Params
from whosthat.identify import Identifier
from whosthat.imaging.picture import picture_of
from whosthat.records.files import INDEX
from whosthat.web.artwork import Artwork, png_of
from whosthat.web.quiz import Quiz
from whosthat.workspace.finding import pipeline_roots

if TYPE_CHECKING:
    from whosthat.vlm.atlas import Atlas

GUESSES, ARTWORK_SIDE = 5, 192


class Backstage:
    def __init__(self, model: str | None) -> None:
        roots = pipeline_roots()
        self._identifier, self.artwork = Identifier(model), Artwork(roots)
        self.quiz: Quiz | None = None
        if "silhouette" in self._identifier.models:
            path = roots[0] / "params.yaml"
            params = load_params(path) if path.exists() else None
            tiers = params.tiers if isinstance(params, Params) else {}
            quiz = Quiz(self._identifier.models["silhouette"], self.artwork, tiers)
            self.quiz = quiz if quiz.species else None
        self.atlas: Atlas | None = None
        self._one_at_a_time = threading.Lock()  # hooks on the model would see another's picture
        has_vectors = any((root / "data/vlm/retrieval" / INDEX).exists() for root in roots)
        if has_vectors and find_spec("transformers"):
            from whosthat.vlm import atlas

            self.atlas = atlas.Atlas(roots)

    def _with_artwork(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [entry | {"artwork": entry["number"] in self.artwork} for entry in entries]

    def identify(self, pictures: list[bytes]) -> dict[str, Any]:
        answer = self._identifier.identify(pictures[0], GUESSES)
        seen = base64.b64encode(png_of(Image.fromarray(answer.seen))).decode()
        facts = answer.as_json()
        return facts | {"guesses": self._with_artwork(facts["guesses"]), "seen": seen}

    def lookalike(self, pictures: list[bytes]) -> dict[str, Any]:
        assert self.atlas
        with self._one_at_a_time:
            vectors = [self.atlas.vector_of(picture) for picture in pictures]
        pooled = self.atlas.rankings(vectors, "standardised", GUESSES)[-1]
        return {"pooled": len(vectors), "lookalikes": self._with_artwork(pooled)}

    def portrait(self, number: int) -> bytes:
        return png_of(picture_of(self.artwork[number], ARTWORK_SIDE))
