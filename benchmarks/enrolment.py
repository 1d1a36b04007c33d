"""The default silhouette model, given species that it never saw: `enrolment.py STUDY_FOLDER`.

Each is enrolled from one outline of the silhouette study's data, and asked about its other groups.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from whosthat.data.dataset import Dataset, stable_hash
from whosthat.data.shards import Shards
from whosthat.deploy.enrol import Enroller
from whosthat.deploy.few_shot import references_and_queries
from whosthat.deploy.predictor import OnnxModel
from whosthat.metrics import bootstrap_interval, macro_accuracy
from whosthat.models.inference import top_guesses
from whosthat.workspace import Workspace

if __name__ == "__main__":
    study, enroller = Workspace(Path(sys.argv[1])), Enroller(Path("models/silhouette.onnx"))
    dataset = Dataset(study)
    dataset.labels, labels = enroller.card["labels"], dataset.images["label"].to_numpy()
    references, queries = references_and_queries(dataset, Shards(study.data("raw")).manifest)
    queries = queries[[stable_hash(0, labels[row]) < 0.5 for row in queries]]
    species = {labels[row]: dataset.pixels(row[None]) for row in references}
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(enroller.enrolled(species, {}))
        model = OnnxModel(Path(file.name))
    names = np.array(model.metadata["labels"])
    hits = names[top_guesses(model.logits, dataset, queries)] == labels[queries]
    low, high = bootstrap_interval(hits, labels[queries], 2000, 0)
    print(f"{len(species)} species enrolled, among {len(names)}; {len(queries)} outlines asked")
    print(f"Macro top-1 {macro_accuracy(hits, labels[queries]):.1%} ({low:.1%} to {high:.1%})")
