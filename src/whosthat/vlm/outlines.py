"""The model on the silhouette leaderboard: zero-shot by likelihood, or through a linear probe."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from PIL import Image

from whosthat.config.vlm import SilhouetteRun
from whosthat.data.gallery import drawn
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.vlm.journal import Arrays, Journal
from whosthat.vlm.looking import look, weigh_names
from whosthat.vlm.naming import without_priors
from whosthat.vlm.probes import fit_probe
from whosthat.vlm.space import standardised

TEST, GUESSES, RIDGE = "withheld-clean", 5, 0.1


class Outlines:
    def __init__(self, journal: Journal, dataset: SilhouetteSet, run: SilhouetteRun) -> None:
        self._journal, self._dataset, self._run = journal, dataset, run

    def _subset(self, split: str, count: int) -> np.ndarray:
        """The first outline of each of some species, drawn by lot."""
        images = self._dataset.images.iloc[self._dataset.sets(split, [TEST])[TEST]]
        firsts = images.drop_duplicates("label")
        return firsts.index[firsts["label"].isin(drawn(firsts["label"], count, 0))].to_numpy()

    def _each(self, step: str, rows: np.ndarray, compute: Callable[[np.ndarray], Arrays]) -> Arrays:
        size = (self._journal.vlm.settings.size,) * 2
        return self._journal.over_pictures(
            step,
            rows.tolist(),
            lambda part: np.stack(
                [
                    np.asarray(Image.fromarray(grey).resize(size).convert("RGB"))
                    for grey in self._dataset.pixels(np.array(part))
                ]
            ),
            lambda pictures, _: compute(pictures),
            self._dataset.labels,
        )

    def _zero_shot(self, test: np.ndarray) -> tuple[np.ndarray, int | None]:
        vlm, labels = self._journal.vlm, self._dataset.labels
        found = self._each(
            "Weighing names", test, lambda p: {"scores": weigh_names(vlm, p, labels)}
        )
        return without_priors(found["scores"]), None

    def _probe(self, test: np.ndarray) -> tuple[np.ndarray, int | None]:
        """One outline of each training group fits it, and validation species choose its layer."""
        dataset, vlm = self._dataset, self._journal.vlm
        images = dataset.images.iloc[dataset.training_rows([])]
        train = images.drop_duplicates(["label", "group"]).index.to_numpy()
        validation = self._subset("validation", self._run.images)
        known, choosing, asked = (
            self._each("Looking at outlines", rows, lambda pictures: look(vlm, pictures))["vectors"]
            for rows in (train, validation, test)
        )

        def scores(layer: int, vectors: np.ndarray) -> np.ndarray:
            inputs = standardised(known[:, layer], known[:, layer])
            probe = fit_probe(inputs, dataset.targets[train], len(dataset.labels), RIDGE)
            return probe.predict(standardised(vectors[:, layer], known[:, layer]))

        hits = [
            (scores(layer, choosing).argmax(axis=1) == dataset.targets[validation]).sum()
            for layer in range(known.shape[1])
        ]
        return scores(best := int(np.argmax(hits)), asked), best

    def predictions(self) -> pd.DataFrame:
        test = self._subset("test", self._run.images)
        scores, layer = (self._probe if self._run.method == "probe" else self._zero_shot)(test)
        guesses = np.array(self._dataset.labels)[np.argsort(-scores, axis=1)[:, :GUESSES]]
        columns = {f"guess_{place}": column for place, column in enumerate(guesses.T, start=1)}
        return self._dataset.images.loc[test, ["id", "label"]].assign(**columns, layer=layer)
