"""Decode each image once, and store it upright, opaque and no larger than any run needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from whosthat.config.colour import RAW
from whosthat.data.pictures import pictures_of_folder, pictures_of_sources, require_classes
from whosthat.data.shards import Shards, write_shards
from whosthat.records.files import write_csv
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourParams

REJECTIONS_SHOWN = 10


def run(workspace: Workspace, params: ColourParams) -> None:
    settings, rejected = params.pictures, list[dict[str, str]]()
    images, listing = workspace.root / settings.images, workspace.result("left_out.csv")
    if settings.images == RAW:
        pictures = pictures_of_sources(Shards(images), settings, rejected)
    else:
        pictures = pictures_of_folder(images, settings.size, rejected)
    with publishing(workspace.data("pictures"), listing) as (folder, draft):
        try:
            require_classes(manifest := write_shards(folder, pictures))
        finally:  # if too little was left, these say why
            for entry in rejected[:REJECTIONS_SHOWN]:
                print(f"Left out {entry['file']}: {entry['reason']}")
        write_csv(draft, pd.DataFrame(rejected, columns=["file", "reason"]))
    print(
        f"Kept {len(manifest):,} pictures in {manifest['label'].nunique():,} classes; "
        f"{listing.relative_to(workspace.root)} lists {len(rejected)} other files."
    )
