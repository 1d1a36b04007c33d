"""The trial of enrolment: species that a run never saw, each added from one picture."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from whosthat.config.params import SilhouetteParams
from whosthat.config.results import Enrolment
from whosthat.data.dataset import Dataset, stable_hash
from whosthat.data.shards import Shards
from whosthat.deploy.enrol import STRENGTH, Enroller
from whosthat.deploy.export import export_run
from whosthat.deploy.predictor import OnnxModel
from whosthat.metrics import macro_accuracy, paired_difference
from whosthat.models.inference import Run, top_guesses
from whosthat.storage import atomic_write, write_csv
from whosthat.workspace import Workspace

COLUMNS = ["strength", "test", "images", "among", "macro_top1", "change", "ci_low", "ci_high"]
KNOWN = ["withheld-clean", "withheld-far"]  # with the familiar set of the mildest tier


def references_and_queries(dataset: Dataset, files: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A random outline of each new species' usual form, and all those of its other groups."""
    outlines = dataset.images[dataset.is_original]
    forms = dataset.originals.manifest["parent"].map(files.set_index("id")["form"])
    new = outlines.assign(is_unusual=forms != "default")[~outlines["label"].isin(dataset.labels)]
    new["draw"] = [stable_hash(0, "reference", name) for name in new["id"]]
    references = new.sort_values(["label", "is_unusual", "draw"]).drop_duplicates("label")
    shown = new["label"].map(references.set_index("label")["group"])
    return references.index.to_numpy(), new.index[new["group"] != shown].to_numpy()


def measure_enrolment(workspace: Workspace, params: SilhouetteParams, name: str) -> None:
    """Enrol the species that a run never saw, from one picture each, and measure the ONNX file."""
    assert params.trials
    settings: Enrolment = params.trials.enrol[name]
    draws = params.evaluate.resamples, params.evaluate.seed
    run = Run.load(workspace, workspace.run(name))
    dataset, files = run.dataset, Shards(workspace.data("raw"), verify_shards=False).manifest
    references, queries = references_and_queries(dataset, files)
    labels, known = dataset.images["label"].to_numpy(), dataset.sets(settings.known)
    sets = {"new-species": queries} | {
        test: rows for test, rows in known.items() if test in (next(iter(known)), *KNOWN)
    }

    def hits_in(path: Path) -> dict[str, np.ndarray]:
        model = OnnxModel(path)
        names = np.array(model.metadata["labels"])
        return {
            test: names[top_guesses(model.logits, dataset, rows)] == labels[rows]
            for test, rows in sets.items()
        }

    table, species = [], {labels[row]: dataset.pixels(row[None]) for row in references}
    with tempfile.TemporaryDirectory() as folder:
        known_only, enrolled = Path(folder, "known.onnx"), Path(folder, "enrolled.onnx")
        export_run(run, known_only)
        before, enroller = hits_in(known_only), Enroller(known_only)
        for strength in settings.strengths or [STRENGTH]:
            enrolled.write_bytes(enroller.enrolled(species, {}, strength))
            for test, hits in hits_in(enrolled).items():
                truth = labels[sets[test]]
                change = paired_difference(hits[None], before[test][None], truth, *draws)
                size = len(hits), len(dataset.labels) + len(species)
                table.append([strength, test, *size, macro_accuracy(hits, truth), *change])
    with atomic_write(workspace.result(f"enrol/{name}.csv")) as (draft,):
        write_csv(draft, pd.DataFrame(table, columns=COLUMNS))
