"""Take outlines from the transparency of the raw images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.outlines import silhouettes_of
from whosthat.data.shards import Shards, write_shards
from whosthat.records.files import write_csv
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    raw = Shards(workspace.data("raw"))
    rejected: list[dict[str, str]] = []
    outputs = workspace.data("silhouettes"), workspace.result("no_outline.csv")
    with publishing(*outputs) as (folder, listing):
        manifest = write_shards(folder, silhouettes_of(raw, params.silhouettes, rejected))
        write_csv(listing, pd.DataFrame(rejected, columns=["file", "reason"]))
    print(
        f"Made {len(manifest):,} silhouettes; results/no_outline.csv lists {len(rejected)} frames."
    )
