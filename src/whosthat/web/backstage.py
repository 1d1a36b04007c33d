"""What the page's requests draw on. Each part is there only if its files are."""

import base64
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from PIL import Image

from whosthat.config.loading import load_params
from whosthat.config.params import Params
from whosthat.errors import WhosthatError
from whosthat.identify import Identifier
from whosthat.imaging.picture import picture_of
from whosthat.records.files import INDEX
from whosthat.web.artwork import Artwork, png_of
from whosthat.web.quiz import Quiz
from whosthat.workspace.finding import pipeline_roots

if TYPE_CHECKING:
    from whosthat.vlm.atlas import Atlas

GUESSES, ARTWORK_SIDE = 5, 192


@contextmanager
def _optional(part: str) -> Iterator[None]:
    try:
        yield
    except (WhosthatError, ImportError) as error:
        print(f"Left out {part}: {error}", file=sys.stderr)


class Backstage:
    def __init__(self, model: str | None) -> None:
        roots, tiers = pipeline_roots(), {}
        self._identifier, self.artwork = Identifier(model), Artwork([])
        self.quiz: Quiz | None = None
        self.atlas: Atlas | None = None
        with _optional("the artwork"):
            self.artwork = Artwork(roots)
        with _optional("the noise tiers"):
            if (path := roots[0] / "params.yaml").exists():
                tiers = params.tiers if isinstance(params := load_params(path), Params) else {}
        with _optional("the quiz"):
            if "silhouette" in self._identifier.models:
                player = self._identifier.models["silhouette"]
                home = player.path.resolve().parent.parent  # an enrolled file may lie anywhere
                has_own = (home / "data/raw" / INDEX).exists()
                quiz = Quiz(player, Artwork([home]) if has_own else self.artwork, tiers)
                self.quiz = quiz if quiz.species else None
        with _optional("look-alikes, which need the `pipeline` extra"):
            if any((root / "data/vlm/retrieval" / INDEX).exists() for root in roots):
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
        vectors = [self.atlas.vector_of(picture) for picture in pictures]
        pooled = self.atlas.rankings(vectors, "standardised", GUESSES)[-1]
        return {"pooled": len(vectors), "lookalikes": self._with_artwork(pooled)}

    def portrait(self, number: int) -> bytes:
        return png_of(picture_of(self.artwork[number], ARTWORK_SIDE))
