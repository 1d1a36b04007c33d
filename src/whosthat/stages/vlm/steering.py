"""Choose a layer and a strength for each kind of vector, then steer other species with them."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from whosthat.records.bundles import Bundle, write_bundle
from whosthat.vlm.journal import resumable
from whosthat.vlm.model import Vlm
from whosthat.vlm.space import Vectors
from whosthat.vlm.trials import Trials, best_pushes
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    folder, vlm = workspace.data("vlm/vectors/species"), Vlm(params.model)
    vlm.require_weights(Bundle(folder).facts["weights"])
    vectors = Vectors.read(folder)
    with resumable(workspace, "steering", vlm) as journal:
        trials = Trials(journal, vectors, params.retrieval.reported, params.steering)
        pushes = best_pushes(search := trials.search())
        write_bundle(
            workspace.data("vlm/steering"),
            {"search": search, **trials.run(pushes)},
            pushes=[asdict(push) for push in pushes],
            targets=trials.targets,
            tuning=trials.tuning,
            candidates=trials.candidates,
            animals=trials.animals,
        )
