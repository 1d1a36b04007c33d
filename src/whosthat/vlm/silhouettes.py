"""The model on the silhouette leaderboard: zero-shot by likelihood, or through a linear probe."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from PIL import Image

from whosthat.cache import Arrays
from whosthat.config.vlm import SilhouetteRun, VlmParams
from whosthat.data.dataset import Dataset
from whosthat.metrics import guess_columns, ranked_guesses
from whosthat.storage import atomic_write
from whosthat.vlm.features import BatchCache, load_model
from whosthat.vlm.gallery import drawn
from whosthat.vlm.naming import without_priors
from whosthat.vlm.probes import fit_probe
from whosthat.vlm.space import standardised
from whosthat.workspace import Workspace

TEST, RIDGE = "withheld-clean", 0.1


class Outlines:
    def __init__(self, cache: BatchCache, dataset: Dataset, run: SilhouetteRun) -> None:
        self._cache, self._dataset, self._run = cache, dataset, run

    def _subset(self, split: str, count: int) -> np.ndarray:
        """The first outline of each of some species, drawn at random."""
        images = self._dataset.images.iloc[self._dataset.sets(split, [TEST])[TEST]]
        firsts = images.drop_duplicates("label")
        return firsts.index[firsts["label"].isin(drawn(firsts["label"], count, 0))].to_numpy()

    def _each(self, step: str, rows: np.ndarray, compute: Callable[[np.ndarray], Arrays]) -> Arrays:
        size = (self._cache.vlm.settings.size,) * 2
        return self._cache.in_batches(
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
        vlm, labels = self._cache.vlm, self._dataset.labels
        found = self._each("Weighing names", test, lambda p: {"scores": vlm.weigh_names(p, labels)})
        return without_priors(found["scores"]), None

    def _probe(self, test: np.ndarray) -> tuple[np.ndarray, int | None]:
        """One outline of each training group fits it, and validation species choose its layer."""
        dataset, vlm = self._dataset, self._cache.vlm
        images = dataset.images.iloc[dataset.training_rows([])]
        train = images.drop_duplicates(["label", "group"]).index.to_numpy()
        validation = self._subset("validation", self._run.images)
        known, choosing, asked = (
            self._each("Encoding outlines", rows, vlm.hidden_states)["vectors"]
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
        columns = guess_columns(ranked_guesses(scores), self._dataset.labels)
        return self._dataset.images.loc[test, ["id", "label"]].assign(**columns, layer=layer)


def predict_silhouettes(workspace: Workspace, params: VlmParams, name: str) -> None:
    """Predict a subset of the withheld silhouettes. The leaderboard scores every run on it."""
    settings = params.silhouettes[name]
    cache = BatchCache(workspace, load_model(workspace, params.model.at(settings.size)), __name__)
    outlines = Outlines(cache, Dataset(workspace), settings)
    predictions = outlines.predictions()
    predictions.attrs["vlm_run"] = name  # the leaderboard removes the file when the run is gone
    with atomic_write(workspace.predictions(name)) as (draft,):
        predictions.to_parquet(draft, index=False)
