"""Enrol the species that a run never saw, from one picture each, and measure the ONNX file."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.deploy.enrolment import STRENGTH, Enroller
from whosthat.deploy.export import export_run
from whosthat.deploy.runtime import OnnxModel
from whosthat.evaluation.new_species import references_and_queries
from whosthat.metrics import macro_accuracy, paired_difference
from whosthat.models.inference import top_guesses
from whosthat.records.files import write_csv
from whosthat.records.runs import read_record
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params

COLUMNS = ["strength", "test", "images", "among", "macro_top1", "change", "ci_low", "ci_high"]
KNOWN = ["withheld-clean", "withheld-far"]  # with the familiar set of the mildest tier


def run(workspace: Workspace, params: Params, name: str) -> None:
    assert params.trials
    settings, draws = params.trials.enrol[name], (params.evaluate.resamples, params.evaluate.seed)
    dataset = SilhouetteSet(workspace.on_split(read_record(workspace.run(name)).recipe["split"]))
    references, queries = references_and_queries(dataset, Shards(workspace.data("raw")).manifest)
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
        export_run(workspace.run(name), known_only)
        before, enroller = hits_in(known_only), Enroller(known_only)
        for strength in settings.strengths or [STRENGTH]:
            enrolled.write_bytes(enroller.enrolled(species, {}, strength))
            for test, hits in hits_in(enrolled).items():
                truth = labels[sets[test]]
                change = paired_difference(hits[None], before[test][None], truth, *draws)
                size = len(hits), len(dataset.labels) + len(species)
                table.append([strength, test, *size, macro_accuracy(hits, truth), *change])
    with publishing(workspace.result(f"enrol/{name}.csv")) as (draft,):
        write_csv(draft, pd.DataFrame(table, columns=COLUMNS))
