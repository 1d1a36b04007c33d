"""What a linear map can read from each layer, beside what the logit lens reads there."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from whosthat.config.vlm import ProbeSettings, Study
from whosthat.data.species import read_species
from whosthat.storage import Bundle, write_bundle
from whosthat.system import track
from whosthat.vlm.naming import without_priors
from whosthat.vlm.space import Vectors, ranks_of, standardised
from whosthat.workspace import Workspace

FOLDS = 5


def fit_probe(inputs: np.ndarray, targets: np.ndarray, classes: int, ridge: float) -> Ridge:
    """Ridge regression on one-hot targets, for standardised inputs."""
    return Ridge(ridge * inputs.shape[1]).fit(inputs, np.eye(classes, dtype=np.float32)[targets])


class Probes:
    """Species and family train on the high pictures and are tested on the low ones.

    The first type is predicted for each high picture by a probe that saw none of its family.
    Only the reported species are scored.
    """

    def __init__(
        self, vectors: Vectors, species: pd.DataFrame, reported: int, settings: ProbeSettings
    ) -> None:
        facts = species.loc[vectors.numbers]
        columns = {"species": facts["name"], "family": facts["family"]}
        columns["type"] = facts["types"].str.split("/").str[0]
        codes = {key: pd.factorize(column) for key, column in columns.items()}
        self.targets = {key: targets for key, (targets, _) in codes.items()}
        self.classes = {key: classes.tolist() for key, (_, classes) in codes.items()}
        self._vectors, self._scored, self._ridge = (
            vectors,
            vectors.numbers <= reported,
            settings.ridge,
        )
        self._shuffle = np.random.default_rng(settings.seed).permutation(len(facts))

    def fit(self, layer: int, key: str, rows: np.ndarray, shuffled: bool = False) -> Ridge:
        targets = self.targets[key][self._shuffle] if shuffled else self.targets[key]
        inputs = self._vectors.placed(layer, "standardised")
        return fit_probe(inputs[rows], targets[rows], len(self.classes[key]), self._ridge)

    def _tests(self, layer: int, key: str) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Rows that train; the inputs that are tested, and their rows."""
        vectors, families = self._vectors, self.targets["family"]
        if key != "type":
            low = vectors.low[:, layer]
            yield np.arange(len(families)), standardised(low, low), vectors.low_rows
            return
        folds = GroupKFold(min(FOLDS, len(self.classes["family"])))
        for train, test in folds.split(families, groups=families):
            yield train, vectors.placed(layer, "standardised")[test], test

    def _ranks(self, layer: int, key: str, shuffled: bool) -> np.ndarray:
        ranks = []
        for train, inputs, rows in self._tests(layer, key):
            scores = self.fit(layer, key, train, shuffled).predict(inputs).reshape(len(rows), -1)
            ranks.append(ranks_of(scores, self.targets[key][rows])[self._scored[rows]])
        return np.concatenate(ranks)

    def scores(self, layer: int, lens: np.ndarray) -> dict[str, float]:
        scores: dict[str, float] = {"layer": layer}
        for key in self.targets:
            ranks = self._ranks(layer, key, False)
            scores[f"probe/{key}"] = (ranks == 1).mean()
            scores[f"shuffled/{key}"] = (self._ranks(layer, key, True) == 1).mean()
            if key == "species":
                scores["rank/probe"] = float(np.median(ranks))
        logits = lens[:, layer] - lens[:, layer].mean(axis=1, keepdims=True)
        for key, values in (("lens", logits), ("lens_corrected", without_priors(logits))):
            ranks = ranks_of(values, self.targets["species"])[self._scored]
            scores[f"rank/{key}"] = float(np.median(ranks))
        return scores

    @property
    def commonest_type(self) -> float:
        """What always answering with one type would score."""
        return float(np.bincount(self.targets["type"][self._scored]).max() / self._scored.sum())


def probe_layers(workspace: Workspace, params: Study) -> None:
    """Probe every layer, and keep the probes of the chosen one."""
    folder = workspace.vlm("vectors/species")
    vectors, lens = Vectors.read(folder), Bundle(folder).array("lens")
    species = read_species(workspace.species_table, "types", "family")
    probes = Probes(vectors, species, params.retrieval.reported, params.probes)
    layers = track(vectors.layers, len(vectors.layers), "Probing layers")
    parts = {"scores": pd.DataFrame(probes.scores(layer, lens) for layer in layers)}
    layer = Bundle(workspace.vlm("retrieval")).facts["encoders"]["vlm"]["layer"]
    for key in probes.classes:
        probe = probes.fit(layer, key, np.arange(len(vectors.names)))
        parts |= {f"{key}.weights": probe.coef_, f"{key}.biases": probe.intercept_}
    facts = {"layer": layer, "classes": probes.classes, "commonest_type": probes.commonest_type}
    write_bundle(workspace.vlm("probes"), parts, **facts)
