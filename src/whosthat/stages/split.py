"""Group near duplicates, and put each group on one side."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.dataset import write_split
from whosthat.data.shards import Shards
from whosthat.data.splits import split_images
from whosthat.data.summary import summarise_split
from whosthat.records.files import write_json
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    silhouettes, noise = Shards(workspace.data("silhouettes")), Shards(workspace.data("noise"))
    images = split_images(silhouettes.manifest, noise.manifest, silhouettes.pixels, params.split)
    summary = summarise_split(images)
    with publishing(workspace.split, workspace.result("split.json")) as (folder, figures):
        write_split(folder, images, silhouettes, noise)
        write_json(figures, summary)
    largest = summary["largest_group"]
    print(
        f"{summary['groups']:,} groups; the largest has {largest['outlines']} outlines "
        f"({', '.join(largest['species'])})."
    )
    for name, size in summary["test"].items():
        print(f"  {name}: {size['images']:,} images of {size['species']} species")
