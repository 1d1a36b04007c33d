"""A finished study, put to use: look-alikes for any picture, and steering for any prompt."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np

from whosthat.config.vlm import ModelSettings, Sampling
from whosthat.data.gallery import shown
from whosthat.errors import WhosthatError
from whosthat.records.bundles import Bundle
from whosthat.records.files import INDEX
from whosthat.vlm.geometry import lookalikes
from whosthat.vlm.looking import look
from whosthat.vlm.model import Vlm
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.sampling import sample
from whosthat.vlm.space import Vectors
from whosthat.vlm.steering import Push, steered

VECTORS = "data/vlm/vectors/species"
Ranking = list[dict[str, str | int | float]]


class Atlas:
    def __init__(self, roots: Iterable[Path], needs: str = "retrieval") -> None:
        """Takes the pipeline with the most species, among those whose stage `needs` has run."""
        ready = [
            root
            for root in roots
            if all((root / part / INDEX).exists() for part in (VECTORS, f"data/vlm/{needs}"))
        ]
        if not ready:
            raise WhosthatError(f"there are no species vectors yet. Run `dvc repro vlm-{needs}`.")
        self._root = max(ready, key=lambda root: len(Bundle(root / VECTORS).facts["names"]))
        self._facts = Bundle(self._root / "data/vlm" / needs).facts
        self.vectors = Vectors.read(self._root / VECTORS)

    @cached_property
    def vlm(self) -> Vlm:
        """The model that made the vectors, on whatever device this machine has."""
        facts = Bundle(self._root / VECTORS).facts
        folder = self._root / facts["model"]["name"]
        here = {"device": "auto"} | ({"name": str(folder)} if folder.is_dir() else {})
        vlm = Vlm(ModelSettings(**facts["model"] | here))
        vlm.require_weights(facts["weights"])
        return vlm

    def vector_of(self, content: bytes) -> np.ndarray:
        return look(self.vlm, shown(content, self.vlm.settings.size)[None])["vectors"][0]

    def rankings(self, pictures: list[np.ndarray], space: str, top: int) -> list[Ranking]:
        """One for each picture, and last the pooled one."""
        layer, species = self._facts["encoders"]["vlm"]["layer"], self.vectors
        return [
            [
                {
                    "label": species.names[row],
                    "number": int(species.numbers[row]),
                    "similarity": round(float(cosines[row]), 4),
                }
                for row in np.argsort(-cosines)[:top]
            ]
            for cosines in lookalikes(species, layer, space, np.stack(pictures))
        ]

    def species(self, typed: str) -> str:
        names, numbers = self.vectors.names, self.vectors.numbers.astype(str)
        if name := dict(zip(numbers, names, strict=True)).get(typed) or NameParser(names)(typed):
            return name
        close = get_close_matches(typed.title(), names, n=2)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise WhosthatError(f"`{typed}` is none of the {len(names)} species with a vector.{hint}")

    def push(self, kind: str | None, layer: int | None, strength: float | None) -> Push:
        """What is not given is as the steering stage chose it."""
        best = next(push for push in self._facts["pushes"] if kind in (None, push["kind"]))
        strength = best["strength"] if strength is None else strength
        return Push(best["kind"], layer or best["layer"], strength)

    def answers(self, name: str, prompt: str, prefill: str, push: Push, tokens: int) -> list[str]:
        """Unsteered, then steered. Both take the likeliest token at each step."""
        (added,) = push.vectors(self.vectors, [self.vectors.names.index(name)])
        start = steered(self.vlm, prompt, prefill, push.layer, np.stack([0 * added, added]))
        texts = sample(start, ["", name], Sampling(samples=1, temperature=0, tokens=tokens))
        return [f"{prefill} {text}".strip() for text in texts[:, 0]]
