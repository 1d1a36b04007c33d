"""Every figure and table of the study, from the bundles that its stages wrote."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.vlm import SummarySettings
from whosthat.records.bundles import Bundle
from whosthat.vlm import geometry, naming
from whosthat.vlm.effects import Effects
from whosthat.vlm.guesses import confusion_ranks, wrong_guesses
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.space import SPACES, Vectors


def _rounded(figures: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 5))


class Summary:
    def __init__(self, data: Path, species: pd.DataFrame, settings: SummarySettings) -> None:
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
        confusion, pairs = confusion_ranks(pairs, vectors, layer, settings)
        layers = self._by_layer(retrieval.table("curves"))
        targets = pd.Index(vectors.names).get_indexer(weighed.facts["labels"])
        similarities = vectors.similarities(layer, "standardised")
        tallies = naming.summarise_answers(answers, species)
        effects = Effects(trials, vectors.names, similarities, NameParser(species["name"]))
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
            "likelihood": naming.summarise_likelihoods(weighed.array("scores"), targets),
            "at_layer": layers.set_index("layer").loc[layer].to_dict(),
            "commonest_type": self._probes.facts["commonest_type"],
            "steering": effects.summary(),
            "naming": {"size": named.facts["size"], **tallies},
        }
        self.figures = _rounded(figures)
        mean_ranks = pairs.groupby(["source", "label"], observed=True)[
            ["standardised", "raw"]
        ].mean()
        self.tables = {
            "layers": layers,
            "neighbours": geometry.neighbours(vectors, layer).round(3),
            "confusion": mean_ranks.round(1).reset_index(),
            "naming": naming.by_species_and_style(answers),
            "descriptions": named.table("descriptions"),
            "steering_search": trials.table("search"),
        }

    def _by_layer(self, curves: pd.DataFrame) -> pd.DataFrame:
        table = self._probes.table("scores").set_index("layer")
        for space, curve in curves[curves["encoder"] == "vlm"].set_index("layer").groupby("space"):
            for among in ("reported", "tuning"):
                table[f"retrieval/{space}/{among}"] = curve[among]
        planes = (geometry.principal_plane(self._vectors, layer) for layer in table.index)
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
