"""Enrol the species that a run never saw, from one picture each, and measure the ONNX file."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.deploy.enrolment import STRENGTH, Enroller
from whosthat.deploy.export import export_run
from whosthat.deploy.runtime import OnnxModel
from whosthat.evaluation.new_species import hits_of, references_and_queries
from whosthat.metrics import bootstrap_interval, macro_accuracy
from whosthat.records.files import write_csv
from whosthat.records.runs import read_record
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params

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

    def measured(path: Path, strength: float) -> list[dict[str, object]]:
        model, found = OnnxModel(path), []
        for test, rows in sets.items():
            hits = hits_of(model.logits, model.metadata["labels"], dataset, rows)
            low, high = bootstrap_interval(hits, labels[rows], *draws)
            size = {"images": len(rows), "among": len(model.metadata["labels"])}
            score = {
                "macro_top1": macro_accuracy(hits, labels[rows]),
                "ci_low": low,
                "ci_high": high,
            }
            found.append({"strength": strength, "test": test, **size, **score})
        return found

    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "before.onnx"), Path(folder, "after.onnx")
        export_run(workspace.run(name), before)
        table, enroller = measured(before, 0), Enroller(before)
        species = {labels[row]: dataset.pixels(row[None]) for row in references}
        for strength in settings.strengths or [STRENGTH]:
            after.write_bytes(enroller.enrolled(species, {}, strength))
            table += measured(after, strength)
    with publishing(workspace.result(f"enrol/{name}.csv")) as (draft,):
        write_csv(draft, pd.DataFrame(table))
