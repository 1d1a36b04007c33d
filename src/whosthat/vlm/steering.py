"""Adding a species' vector at the user's tokens, and the experiment that measures it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import pandas as pd
import torch

from whosthat.cache import Arrays
from whosthat.config.vlm import SteeringSettings, Study
from whosthat.errors import WhosthatError
from whosthat.storage import Bundle, write_bundle
from whosthat.system import track
from whosthat.vlm.features import BatchCache
from whosthat.vlm.gallery import drawn, labelled
from whosthat.vlm.generate import DecodeState, log_likelihoods, run_prefill, sample
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import (
    ANIMAL_START,
    ANY_ANIMAL,
    ANY_POKEMON,
    CREATURE,
    POKEMON_START,
    Vlm,
    adding,
    require_layer,
    require_weights,
)
from whosthat.vlm.space import Vectors, ranks_of, unit
from whosthat.workspace import Workspace

KINDS = ("raw", "standardised", "centred")
DESCRIPTION_TOKENS = 32


@dataclass(frozen=True)
class Intervention:
    kind: str
    layer: int
    strength: float

    def vectors(self, species: Vectors, rows: list[int]) -> np.ndarray:
        """Standardising changes the units, so that kind takes the centred vector's length."""
        require_layer(self.layer, species.layers[-1])
        raw = species.high[:, self.layer]
        centred = raw - raw.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        standardised = unit(species.placed(self.layer, "standardised")) * lengths
        kinds = dict(zip(KINDS, (raw, standardised, centred), strict=True))
        return self.strength * kinds[self.kind][rows]


def random_like(vectors: np.ndarray, seed: int) -> np.ndarray:
    directions = unit(np.random.default_rng(seed).standard_normal(vectors.shape, np.float32))
    return directions * np.linalg.norm(vectors, axis=1, keepdims=True)


def steered(vlm: Vlm, text: str, prefill: str, layer: int, vectors: np.ndarray) -> DecodeState:
    """One branch for each vector. The hook is gone before any answer is drawn."""
    inputs, own_tokens = vlm.text_prompt(text, prefill, len(vectors))
    with adding(vlm, layer, torch.tensor(vectors), own_tokens):
        return run_prefill(vlm, inputs)


class Experiment:
    def __init__(
        self,
        cache: BatchCache[Generative],
        vectors: Vectors,
        reported: int,
        settings: SteeringSettings,
    ) -> None:
        self._cache, self._vectors, self._settings = cache, vectors, settings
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

    def _added(self, intervention: Intervention, names: list[str]) -> np.ndarray:
        return intervention.vectors(
            self._vectors, [self._vectors.names.index(name) for name in names]
        )

    def _animal_scores(self, layer: int, added: np.ndarray) -> Arrays:
        start = steered(self._cache.vlm, ANY_ANIMAL, ANIMAL_START, layer, added)
        return {"animal_scores": log_likelihoods(start, self.animals)}

    def _selection_score(self, intervention: Intervention) -> float:
        """The mean reciprocal rank of the right animal, on the tuning species."""
        added = self._added(intervention, self.tuning)
        found = self._cache.once(
            lambda: self._animal_scores(intervention.layer, added),
            intervention.layer,
            added,
            self.animals,
        )
        right = np.array([self.animals.index(self._animal_of[name]) for name in self.tuning])
        return float(np.mean(1 / ranks_of(found["animal_scores"], right)))

    def search(self) -> pd.DataFrame:
        settings = self._settings
        interventions = [
            Intervention(*key) for key in product(KINDS, settings.layers, settings.strengths)
        ]
        return pd.DataFrame(
            asdict(intervention) | {"merit": self._selection_score(intervention)}
            for intervention in track(
                interventions, len(interventions), "Choosing layers and strengths"
            )
        )

    def _outcomes(self, layer: int, added: np.ndarray, keys: list[str]) -> Arrays:
        vlm, settings = self._cache.vlm, self._settings
        greedy = {"samples": 1, "temperature": 0, "tokens": DESCRIPTION_TOKENS}
        asked = {
            "creature": (CREATURE, settings.model_copy(update=greedy)),
            "pokemon": (ANY_POKEMON, settings),
            "animal": (ANY_ANIMAL, settings),
        }
        found = {
            name: sample(steered(vlm, text, "", layer, added), keys, sampling)
            for name, (text, sampling) in asked.items()
        }
        start = steered(vlm, ANY_POKEMON, POKEMON_START, layer, added)
        found["pokemon_scores"] = log_likelihoods(start, self.candidates)
        return found | self._animal_scores(layer, added)

    def _condition(self, name: str, layer: int, added: np.ndarray) -> Arrays:
        return self._cache.in_batches(
            f"Steering: {name}",
            self.targets,
            lambda part: added[[self.targets.index(target) for target in part]],
            lambda vectors, part: self._outcomes(layer, vectors, list(part)),
            *(layer, self._settings, self.candidates, self.animals),
        )

    def run(self, interventions: list[Intervention]) -> Arrays:
        """By `condition.outcome`. Each kind has random vectors of its length, at its layer."""
        added = {}
        for intervention in interventions:
            vectors = self._added(intervention, self.targets)
            added[intervention.kind] = intervention.layer, vectors
            added[f"{intervention.kind}-random"] = (
                intervention.layer,
                random_like(vectors, self._settings.seed),
            )
        added["none"] = intervention.layer, np.zeros_like(vectors)
        return {
            f"{condition}.{key}": values
            for condition in added
            for key, values in self._condition(condition, *added[condition]).items()
        }


def best_interventions(search: pd.DataFrame) -> list[Intervention]:
    """One of each kind, the best first."""
    best = search.sort_values("merit", ascending=False, kind="stable").drop_duplicates("kind")
    return [
        Intervention(row.kind, int(row.layer), float(row.strength)) for row in best.itertuples()
    ]


def try_steering(workspace: Workspace, params: Study) -> None:
    """Choose a layer and a strength for each kind of vector, then steer other species with them."""
    facts = Bundle(folder := workspace.vlm("vectors/species")).facts
    if not facts["generative"]:  # there is no answer to steer
        write_bundle(workspace.vlm("steering"), {}, pushes=[])
        return
    vlm = Generative(params.model, workspace.adapter_folder)
    require_weights(params.model.name, vlm.weights, facts["weights"])
    vectors = Vectors.read(folder)
    cache = BatchCache(workspace, vlm, __name__)
    experiment = Experiment(cache, vectors, params.retrieval.reported, params.steering)
    interventions = best_interventions(search := experiment.search())
    write_bundle(
        workspace.vlm("steering"),
        {"search": search, **experiment.run(interventions)},
        pushes=[asdict(intervention) for intervention in interventions],
        targets=experiment.targets,
        tuning=experiment.tuning,
        candidates=experiment.candidates,
        animals=experiment.animals,
    )
