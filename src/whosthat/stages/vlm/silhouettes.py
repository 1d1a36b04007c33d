"""Predict a subset of the withheld silhouettes. The leaderboard scores every run on it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.vlm.journal import resumable
from whosthat.vlm.model import Vlm
from whosthat.vlm.outlines import Outlines
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams, name: str) -> None:
    settings = params.silhouettes[name]
    with resumable(
        workspace, f"silhouettes-{name}", Vlm(params.model.at(settings.size))
    ) as journal:
        outlines = Outlines(journal, SilhouetteSet(workspace), settings)
        with publishing(workspace.predictions(name)) as (draft,):
            outlines.predictions().to_parquet(draft, index=False)
