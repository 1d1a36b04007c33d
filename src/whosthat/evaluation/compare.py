"""The tables of `trials`: runs compared, paired differences, and what each part of a model adds."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import pandas as pd

from whosthat.config.params import SilhouetteParams
from whosthat.config.results import EvaluateSettings
from whosthat.data.dataset import Dataset, named_sets
from whosthat.data.outline_split import nearest_references
from whosthat.errors import WhosthatError
from whosthat.metrics import macro_accuracy, paired_difference
from whosthat.models.classifier import Classifier
from whosthat.models.encoding import in_precision
from whosthat.models.inference import Run, variant_batches
from whosthat.records import (
    ALONE,
    read_predictions,
    read_scores,
    score_table,
)
from whosthat.storage import atomic_write, write_csv
from whosthat.workspace import Workspace

CLOSE, FAR = 0.95, 0.75  # the pilot's two thresholds of IoU


def differences(
    runs: dict[str, pd.DataFrame], against: dict[str, pd.DataFrame], settings: EvaluateSettings
) -> pd.DataFrame:
    images, *others = (runs | against).values()
    if not all(images[["id", "far"]].equals(other[["id", "far"]]) for other in others):
        raise WhosthatError(f"{', '.join(runs | against)} did not all sit the same tests.")
    ours, theirs = (
        np.array([table["guess_1"] == table["label"] for table in side.values()])
        for side in (runs, against)
    )
    role, rows = np.where(images["tier"] == "clean", "original", "noisy"), []
    tests = named_sets(images.assign(role=role, parent_split=images["side"]), "test")
    for test, places in tests.items():
        labels, draws = images["label"].to_numpy()[places], (settings.resamples, settings.seed)
        gain, low, high = paired_difference(ours[:, places], theirs[:, places], labels, *draws)
        figures = {"difference": gain, "ci_low": low, "ci_high": high}
        rows.append({"runs": " ".join(runs), "against": " ".join(against), "test": test} | figures)
    return pd.DataFrame(rows)


def overlap_audit(predictions: pd.DataFrame, dataset: Dataset) -> dict[str, float]:
    """By the pilot's method: IoU without mirror images, and plain top-1."""
    outlines = dataset.images[dataset.is_original]
    nearest = nearest_references(outlines, dataset.pixels, mirrors=False).set_index("parent")
    clean = predictions[predictions["tier"] == "clean"]
    overlap, hits = clean["id"].map(nearest["nearest_iou"]), clean["guess_1"] == clean["label"]
    figures = {"images": len(clean), "median_iou": overlap.median()}
    for name, band in {"close": overlap >= CLOSE, "far": overlap < FAR}.items():
        figures |= {f"{name}_images": band.sum(), f"{name}_top1": hits[band].mean()}
    return figures


def validation_by_part(name: str, run: Run, workspace: Workspace) -> pd.DataFrame:
    """Macro top-1 under the mildest and the worst noise, and on the clean withheld sets."""
    sets, scores = run.dataset.sets("validation"), defaultdict[str, dict[str, float]](dict)
    familiar = [test for test in sets if test.startswith("familiar-")]
    wanted = (familiar[0], familiar[-1], "withheld-clean", "withheld-far")
    with run.predicting(workspace) as ready:
        for test, rows in ((test, rows) for test, rows in sets.items() if test in wanted):
            guesses, targets = defaultdict[str, list[int]](list), run.dataset.targets[rows]
            if run.card.views > 1:
                network = run.model.encoder.get_submodule("network")
                one_view = Classifier(in_precision(network, run.record.recipe), run.model.head)
                for variants in variant_batches(one_view, run.dataset, rows):
                    guesses["/one-view"] += variants.get(ALONE, variants[""]).argmax(1).tolist()
            for variants in variant_batches(ready.model, ready.dataset, rows):
                for suffix, logits in reversed(variants.items()):
                    guesses[suffix] += logits.argmax(axis=1).tolist()
            for suffix, found in guesses.items():
                scores[name + suffix][test] = macro_accuracy(np.array(found) == targets, targets)
    return pd.DataFrame({"run": part} | row for part, row in scores.items())


def write_table(workspace: Workspace, params: SilhouetteParams, name: str) -> None:
    """One table that sets some runs side by side, whether trials or not."""
    assert params.trials
    table, trials, main = params.trials.tables[name], params.trials.train, Workspace(workspace.root)
    homes = {run: workspace if run in trials else main for run in table.names}

    def predictions(runs: list[str]) -> dict[str, pd.DataFrame]:
        return {run: read_predictions(homes[run], run) for run in runs}

    def dataset(run: str) -> Dataset:
        return Dataset(main.on_split(trials[run].split if run in trials else None))

    def audit(run: str) -> dict[str, float]:
        return overlap_audit(read_predictions(homes[run], run), dataset(run))

    def validated(run: str) -> pd.DataFrame:
        return validation_by_part(run, Run.load(homes[run], homes[run].run(run)), workspace)

    if table.kind == "tests":
        rows = score_table([read_scores(homes[run], run) for run in table.runs])
    elif table.kind == "validation":
        rows = pd.concat(map(validated, table.runs))
    elif table.kind == "overlap":
        rows = pd.DataFrame({"run": run, **audit(run)} for run in table.runs)
    else:
        rows = pd.concat(
            differences(predictions(pair.runs), predictions(pair.against), params.evaluate)
            for pair in table.pairs
        )
    with atomic_write(workspace.result(f"{name}.csv")) as (draft,):
        write_csv(draft, rows)
