"""Gather the figures, and write the record from which MLflow is filled. No model runs here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.species import read_species
from whosthat.records.bundles import write_bundle
from whosthat.records.files import write_csv, write_json
from whosthat.tracking.sync import sync_if_possible
from whosthat.vlm.summary import Summary
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams


def run(workspace: Workspace, params: VlmParams) -> None:
    species = read_species(workspace.species_table, "types", "generation")
    summary = Summary(workspace.data("vlm"), species, params.summary)
    with publishing(workspace.result("vlm.json"), workspace.result("vlm")) as (figures, folder):
        write_json(figures, summary.figures)
        folder.mkdir()
        for name, table in summary.tables.items():
            write_csv(folder / f"{name}.csv", table)
    settings = params.model_dump(mode="json", exclude={"own", "silhouettes"})
    write_bundle(workspace.model("vlm"), summary.artifacts, params=settings, **summary.facts)
    sync_if_possible(workspace)
