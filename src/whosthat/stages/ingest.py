"""Label the fetched files, and set aside those that cannot be read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.ingest import readable_images
from whosthat.data.shards import Shards, write_shards
from whosthat.data.species import species_names
from whosthat.records.files import write_csv
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    fetched, names = Shards(workspace.data("fetched")), species_names(workspace.species_table)
    rejected: list[dict[str, str]] = []
    with publishing(workspace.data("raw"), workspace.result("unreadable.csv")) as (folder, listing):
        manifest = write_shards(folder, readable_images(fetched, names, rejected))
        write_csv(listing, pd.DataFrame(rejected, columns=["file", "reason"]))
    print(f"Kept {len(manifest):,} files; results/unreadable.csv lists {len(rejected)} others.")
