"""Every figure and table of the study, from the bundles that its stages wrote."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from whosthat.config.vlm import SummarySettings, Teaching, VlmParams
from whosthat.data.species import read_species
from whosthat.storage import Bundle, atomic_write, write_bundle, write_csv, write_json
from whosthat.vlm import naming
from whosthat.vlm.confusion import confusion_ranks, ranks_by_layer, wrong_guesses
from whosthat.vlm.exposure import by_exposure
from whosthat.vlm.gallery import exposures_of, labelled
from whosthat.vlm.geometry import neighbours, principal_plane
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.space import SPACES, Vectors, ranks_of
from whosthat.workspace import Workspace

OUTCOMES = ("pokemon", "animal", "pokemon_scores", "animal_scores")


class Effects:
    def __init__(
        self, trials: Bundle, names: list[str], similarities: np.ndarray, parse: NameParser
    ) -> None:
        self._trials, self._names, self._parse, facts = trials, names, parse, trials.facts
        self._targets, self._candidates = np.array(facts["targets"]), facts["candidates"]
        self._animals = pd.Series(labelled("animal"))[self._targets].to_numpy(str)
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
        for kind in (intervention["kind"] for intervention in facts["pushes"]):
            conditions |= {key: self._scores(key, own, own) for key in (kind, f"{kind}-random")}
            conditions[f"{kind}-other"] = self._scores(kind, *np.nonzero(own[:, None] != own))
        for scores in conditions.values():
            for way, figures in scores.items():
                pair = figures["similarity"], conditions["none"][way]["similarity"]
                figures["similarity_shift"] = None if None in pair else pair[0] - pair[1]
        sizes = {"candidates": len(self._candidates), "animals": len(facts["animals"])}
        chosen = {key: facts[key] for key in ("targets", "tuning", "pushes")}
        return chosen | sizes | {"conditions": conditions}


def _rounded(figures: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 5))


class Summary:
    def __init__(
        self, workspace: Workspace, settings: SummarySettings, teaching: Teaching | None = None
    ) -> None:
        data, species = (
            workspace.vlm(""),
            read_species(workspace.species_table, "types", "generation"),
        )
        self._vectors = vectors = Vectors.read(data / "vectors/species")
        stored, retrieval, named, weighed, trials, self._probes = (
            Bundle(data / name)
            for name in (
                "vectors/species",
                "retrieval",
                "naming",
                "likelihood",
                "steering",
                "probes",
            )
        )
        encoders, answers = retrieval.facts["encoders"], named.table("answers")
        self._layer = layer = encoders["vlm"]["layer"]
        pairs = wrong_guesses(answers, weighed, vectors.names)
        dinov2 = Vectors.read(data / "baselines", "dinov2.")
        outside = dinov2.similarities(encoders["dinov2"]["layer"], "standardised")
        confusion, pairs = confusion_ranks(pairs, vectors, layer, outside, settings)
        layers = self._by_layer(retrieval.table("curves"))
        if ranks := ranks_by_layer(pairs, vectors):
            layers["rank/confusion"] = ranks
        targets = pd.Index(vectors.names).get_indexer(weighed.facts["labels"])
        similarities = vectors.similarities(layer, "standardised")
        tallies = naming.summarise_answers(answers, species)
        parse, is_steered = NameParser(species["name"]), bool(trials.facts["pushes"])
        figures = {
            "model": stored.facts["model"]["name"],
            "size": stored.facts["model"]["size"],
            "precision": stored.facts["precision"],
            "species": len(vectors.names),
            "layer": layer,
            "naming_accuracy": tallies["accuracy"]["high"],
            "retrieval_top1": encoders["vlm"]["top1"],
            "retrieval": encoders,
            "confusion_rank": confusion,
            "confusion_pairs": sum(
                spaces["raw"]["pairs"] for key, spaces in confusion.items() if "sampled" in key
            ),
            "likelihood": naming.summarise_likelihoods(weighed.array("scores"), targets),
            "at_layer": layers.set_index("layer").loc[layer].to_dict(),
            "commonest_type": self._probes.facts["commonest_type"],
            "steering": Effects(trials, vectors.names, similarities, parse).summary()
            if is_steered
            else None,
            "naming": {"size": named.facts["size"], **tallies},
        }
        mean_ranks = pairs.groupby(["source", "label"], observed=True)[
            ["standardised", "raw"]
        ].mean()
        self.tables = {
            "layers": layers,
            "neighbours": neighbours(vectors, layer).round(3),
            "confusion": mean_ranks.round(1).reset_index(),
            "naming": naming.by_species_and_style(answers),
            "descriptions": named.table("descriptions"),
        }
        if is_steered:
            self.tables["steering_search"] = trials.table("search")
        if teaching:
            exposures = exposures_of(vectors.names, teaching)
            own, self.tables["exposure"] = by_exposure(answers, exposures, vectors, layer)
            figures |= own
        self.figures = _rounded(figures)

    def _by_layer(self, curves: pd.DataFrame) -> pd.DataFrame:
        table = self._probes.table("scores").set_index("layer")
        for space, curve in curves[curves["encoder"] == "vlm"].set_index("layer").groupby("space"):
            for among in ("reported", "tuning"):
                table[f"retrieval/{space}/{among}"] = curve[among]
        planes = (principal_plane(self._vectors, layer) for layer in table.index)
        table["pca/explained"] = [float(plane.explained_variance_ratio_.sum()) for plane in planes]
        return table.round(5).reset_index()

    @property
    def artifacts(self) -> dict[str, np.ndarray | pd.DataFrame]:
        """The chosen layer's vectors and probes. Those of all layers stay in DVC."""
        parts = {f"vectors.{space}": self._vectors.placed(self._layer, space) for space in SPACES}
        for key in self._probes.facts["classes"]:
            for part in ("weights", "biases"):
                parts[f"probe.{key}.{part}"] = self._probes.array(f"{key}.{part}")
        return parts | {"layers": self.tables["layers"]}

    @property
    def facts(self) -> dict[str, Any]:
        return {"figures": self.figures, "classes": self._probes.facts["classes"]}


def summarise(workspace: Workspace, params: VlmParams) -> None:
    """Gather the figures, and write the record from which MLflow is filled. No model runs here."""
    summary = Summary(workspace, params.summary)
    if taught := params.taught:
        for name, teaching in taught.adapters.items():
            own = Summary(workspace.with_adapter(name), taught.summary, teaching)
            summary.figures[name] = own.figures
            summary.tables |= {f"{name}_{key}": table for key, table in own.tables.items()}
        for name in taught.circuit:
            circuit = Bundle(workspace.data(f"vlm/circuits/{name}"))
            summary.figures["circuit"] = _rounded(circuit.facts["figures"])
            keys = "components", "faithfulness", "flow"
            summary.tables |= {f"circuit_{key}": circuit.table(key) for key in keys}
    with atomic_write(workspace.result("vlm.json"), workspace.result("vlm")) as (figures, folder):
        write_json(figures, summary.figures)
        folder.mkdir()
        for name, table in summary.tables.items():
            write_csv(folder / f"{name}.csv", table)
    settings = params.model_dump(mode="json", exclude={"own", "silhouettes", "taught"})
    write_bundle(workspace.model("vlm"), summary.artifacts, params=settings, **summary.facts)
