"""A finished study, put to use: `whosthat lookalike` and `whosthat steer`."""

import json
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from whosthat.answers import print_refusal
from whosthat.config.params import load_params
from whosthat.config.vlm import ModelSettings, Sampling
from whosthat.data.folders import files_under, read_file
from whosthat.errors import WhosthatError, printable
from whosthat.imaging.decode import UnreadableImage
from whosthat.storage import INDEX, Bundle
from whosthat.vlm.features import hidden_states
from whosthat.vlm.gallery import shown
from whosthat.vlm.generate import sample
from whosthat.vlm.model import Vlm
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.space import Vectors, lookalikes
from whosthat.vlm.steering import Intervention, steered
from whosthat.workspace import pipeline_roots

VECTORS = "data/vlm/vectors/species"
Ranking = list[dict[str, str | int | float]]


class SpeciesIndex:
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
        """The model that made the vectors, on a device of this machine that params.yaml allows."""
        facts = Bundle(self._root / VECTORS).facts
        folder = self._root / facts["model"]["name"]
        params = self._root / "params.yaml"
        wanted = load_params(params).vlm if params.exists() else None
        is_kept_off = (wanted.model.device if wanted else facts["model"]["device"]) == "cpu"
        device = "cpu" if is_kept_off else "auto"
        here = {"device": device} | ({"name": str(folder)} if folder.is_dir() else {})
        vlm = Vlm(ModelSettings(**facts["model"] | here))
        vlm.require_weights(facts["weights"])
        return vlm

    def vector_of(self, content: bytes) -> np.ndarray:
        return hidden_states(self.vlm, shown(content, self.vlm.settings.size)[None])["vectors"][0]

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

    def intervention(
        self, kind: str | None, layer: int | None, strength: float | None
    ) -> Intervention:
        """What is not given is as the steering stage chose it."""
        best = next(
            intervention
            for intervention in self._facts["pushes"]
            if kind in (None, intervention["kind"])
        )
        strength = best["strength"] if strength is None else strength
        return Intervention(best["kind"], layer or best["layer"], strength)

    def answers(
        self, name: str, prompt: str, prefill: str, intervention: Intervention, tokens: int
    ) -> list[str]:
        """Unsteered, then steered. Both take the likeliest token at each step."""
        (added,) = intervention.vectors(self.vectors, [self.vectors.names.index(name)])
        start = steered(self.vlm, prompt, prefill, intervention.layer, np.stack([0 * added, added]))
        texts = sample(start, ["", name], Sampling(samples=1, temperature=0, tokens=tokens))
        return [f"{prefill} {text}".strip() for text in texts[:, 0]]


def _show(subject: dict[str, str | int], title: str, ranking: Ranking, as_json: bool) -> None:
    if as_json:
        print(json.dumps(subject | {"lookalikes": ranking}))
    else:
        names = ", ".join(f"{entry['label']} {entry['similarity']:+.2f}" for entry in ranking)
        print(f"{printable(title)}: {names}")


def lookalike(images: list[Path], space: str, top: int, as_json: bool) -> bool:
    """Returns whether every file could be read."""
    species_index, files, vectors = SpeciesIndex(pipeline_roots()), list(files_under(images)), []
    for path in files:
        try:
            vectors.append(species_index.vector_of(read_file(path)))
        except UnreadableImage as error:
            print_refusal(path, error, as_json)
        else:
            _show(
                {"path": str(path)},
                str(path),
                species_index.rankings(vectors[-1:], space, top)[0],
                as_json,
            )
    if (count := len(vectors)) > 1:
        pooled = species_index.rankings(vectors, space, top)[-1]
        _show({"pooled": count}, f"All {count} pictures, pooled", pooled, as_json)
    return count == len(files)


def steer(
    species: str,
    prompt: str,
    prefill: str,
    tokens: int,
    choices: tuple[str | None, int | None, float | None],
) -> None:
    if not prompt.strip():
        raise WhosthatError("the prompt is empty, and so has no tokens to steer.")
    species_index = SpeciesIndex(pipeline_roots(), needs="steering")
    name, intervention = species_index.species(species), species_index.intervention(*choices)
    heading = "Toward {} ({kind}, layer {layer}, strength {strength:g})".format(
        name, **vars(intervention)
    )
    table = Table(Column("Unsteered", ratio=1), Column(Text(heading), ratio=1), expand=True)
    table.add_row(*map(Text, species_index.answers(name, prompt, prefill, intervention, tokens)))
    Console().print(table)
