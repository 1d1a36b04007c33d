"""What steering did, from the outcomes that the trials recorded."""

from typing import Any

import numpy as np
from scipy.special import softmax

from whosthat.records.bundles import Bundle
from whosthat.vlm.labels import labelled
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.space import ranks_of

OUTCOMES = ("pokemon", "animal", "pokemon_scores", "animal_scores")


class Effects:
    def __init__(
        self, trials: Bundle, names: list[str], similarities: np.ndarray, parse: NameParser
    ) -> None:
        self._trials, self._names, self._parse, facts = trials, names, parse, trials.facts
        self._targets, self._candidates = np.array(facts["targets"]), facts["candidates"]
        self._animals = np.array([labelled("animal")[name] for name in self._targets])
        self._likeness = similarities[[names.index(name) for name in self._targets]]

    def _sampled(self, found: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, Any]:
        guesses = np.vectorize(self._parse, [object])(found["pokemon"])
        animals = np.vectorize(NameParser(self._trials.facts["animals"]), [object])(found["animal"])
        known = [
            self._likeness[rows[place], self._names.index(guess)]
            for (place, _), guess in np.ndenumerate(guesses)
            if guess in self._names
        ]
        return {
            "names_a_species": len(known) / guesses.size,
            "names_target": float((guesses == self._targets[rows, None]).mean()),
            "similarity": float(np.mean(known)) if known else None,
            "names_animal": float((animals == self._animals[rows, None]).mean()),
        }

    def _prefilled(self, found: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, float]:
        """The target's rank is by what steering added to each name's log-likelihood."""
        likeness = self._likeness[rows][:, [self._names.index(name) for name in self._candidates]]
        targets = np.array([self._candidates.index(name) for name in self._targets[rows]])
        gains = found["pokemon_scores"] - self._trials.array("none.pokemon_scores")[rows]
        right = np.searchsorted(self._trials.facts["animals"], self._animals[rows])
        animal_ranks, shares = (
            ranks_of(found["animal_scores"], right),
            softmax(found["pokemon_scores"], 1),
        )
        return {
            "similarity": float((shares * likeness).sum(axis=1).mean()),
            "target_first": float((ranks_of(found["pokemon_scores"], targets) == 1).mean()),
            "target_gain_rank": float(np.median(ranks_of(gains, targets))),
            "animal_first": float((animal_ranks == 1).mean()),
            "animal_rank": float(np.median(animal_ranks)),
        }

    def _scores(self, condition: str, rows: np.ndarray, steered_by: np.ndarray) -> dict[str, Any]:
        found = {key: self._trials.array(f"{condition}.{key}")[steered_by] for key in OUTCOMES}
        return {"sampled": self._sampled(found, rows), "prefilled": self._prefilled(found, rows)}

    def summary(self) -> dict[str, Any]:
        """`KIND-other` scores each target under the vector of every other target."""
        facts, own = self._trials.facts, np.arange(len(self._targets))
        conditions = {"none": self._scores("none", own, own)}
        for kind in (push["kind"] for push in facts["pushes"]):
            conditions |= {key: self._scores(key, own, own) for key in (kind, f"{kind}-random")}
            conditions[f"{kind}-other"] = self._scores(kind, *np.nonzero(own[:, None] != own))
        for scores in conditions.values():
            for way, figures in scores.items():
                pair = figures["similarity"], conditions["none"][way]["similarity"]
                figures["similarity_shift"] = None if None in pair else pair[0] - pair[1]
        sizes = {"candidates": len(self._candidates), "animals": len(facts["animals"])}
        chosen = {key: facts[key] for key in ("targets", "tuning", "pushes")}
        return chosen | sizes | {"conditions": conditions}
