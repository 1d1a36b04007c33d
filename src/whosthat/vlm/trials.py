"""The steering experiment: choose on some species, then try each condition on others."""

from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd

from whosthat.config.vlm import SteeringSettings
from whosthat.data.gallery import drawn
from whosthat.errors import WhosthatError
from whosthat.progress import track
from whosthat.vlm import prompts
from whosthat.vlm.journal import Arrays, Journal
from whosthat.vlm.labels import labelled
from whosthat.vlm.likelihood import log_likelihoods
from whosthat.vlm.sampling import sample
from whosthat.vlm.space import Vectors, ranks_of
from whosthat.vlm.steering import KINDS, Push, random_like, steered

DESCRIPTION_TOKENS = 32


class Trials:
    def __init__(
        self, journal: Journal, vectors: Vectors, reported: int, settings: SteeringSettings
    ) -> None:
        self._journal, self._vectors, self._settings = journal, vectors, settings
        self._animal_of = labelled("animal")
        self.animals = sorted(set(self._animal_of.values()))
        names, is_reported = np.array(vectors.names), vectors.numbers <= reported
        self.candidates: list[str] = names[is_reported].tolist()
        self.targets, self.tuning = (
            self._some(self.candidates),
            self._some(names[~is_reported].tolist()),
        )

    def _some(self, names: list[str]) -> list[str]:
        """No two are the same animal, so that another's vector is a true control."""
        by_animal: dict[str, str] = {}
        for name in drawn(self._animal_of.keys() & names, len(names), self._settings.seed):
            by_animal.setdefault(self._animal_of[name], name)
        if len(by_animal) < 2:
            raise WhosthatError(
                "steering needs species of two animals on each side of vlm.retrieval.reported."
            )
        return list(by_animal.values())[: self._settings.species]

    def _added(self, push: Push, names: list[str]) -> np.ndarray:
        return push.vectors(self._vectors, [self._vectors.names.index(name) for name in names])

    def _animal_scores(self, layer: int, added: np.ndarray) -> Arrays:
        start = steered(self._journal.vlm, prompts.ANY_ANIMAL, prompts.ANIMAL_START, layer, added)
        return {"animal_scores": log_likelihoods(start, self.animals)}

    def _merit(self, push: Push) -> float:
        """The mean reciprocal rank of the right animal, on the tuning species."""
        added = self._added(push, self.tuning)
        found = self._journal.once(
            lambda: self._animal_scores(push.layer, added), push.layer, added, self.animals
        )
        right = np.array([self.animals.index(self._animal_of[name]) for name in self.tuning])
        return float(np.mean(1 / ranks_of(found["animal_scores"], right)))

    def search(self) -> pd.DataFrame:
        settings = self._settings
        pushes = [Push(*key) for key in product(KINDS, settings.layers, settings.strengths)]
        return pd.DataFrame(
            asdict(push) | {"merit": self._merit(push)}
            for push in track(pushes, len(pushes), "Choosing layers and strengths")
        )

    def _outcomes(self, layer: int, added: np.ndarray, keys: list[str]) -> Arrays:
        vlm, settings = self._journal.vlm, self._settings
        greedy = {"samples": 1, "temperature": 0, "tokens": DESCRIPTION_TOKENS}
        asked = {
            "creature": (prompts.CREATURE, settings.model_copy(update=greedy)),
            "pokemon": (prompts.ANY_POKEMON, settings),
            "animal": (prompts.ANY_ANIMAL, settings),
        }
        found = {
            name: sample(steered(vlm, text, "", layer, added), keys, sampling)
            for name, (text, sampling) in asked.items()
        }
        start = steered(vlm, prompts.ANY_POKEMON, prompts.POKEMON_START, layer, added)
        found["pokemon_scores"] = log_likelihoods(start, self.candidates)
        return found | self._animal_scores(layer, added)

    def _condition(self, layer: int, added: np.ndarray) -> Arrays:
        def batch(rows: slice) -> Arrays:
            given = layer, added[rows], self.targets[rows]
            facts = self._settings, self.candidates, self.animals
            return self._journal.once(lambda: self._outcomes(*given), *given, *facts)

        size = self._journal.vlm.settings.batch
        parts = [batch(slice(start, start + size)) for start in range(0, len(added), size)]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def run(self, pushes: list[Push]) -> Arrays:
        """By `condition.outcome`. Each kind has random vectors of its length, at its layer."""
        added = {}
        for push in pushes:
            vectors = self._added(push, self.targets)
            added[push.kind] = push.layer, vectors
            added[f"{push.kind}-random"] = push.layer, random_like(vectors, self._settings.seed)
        added["none"] = push.layer, np.zeros_like(vectors)
        return {
            f"{condition}.{key}": values
            for condition in track(added, len(added), "Steering")
            for key, values in self._condition(*added[condition]).items()
        }


def best_pushes(search: pd.DataFrame) -> list[Push]:
    """One of each kind, the best first."""
    best = search.sort_values("merit", ascending=False, kind="stable").drop_duplicates("kind")
    return [Push(row.kind, int(row.layer), float(row.strength)) for row in best.itertuples()]
