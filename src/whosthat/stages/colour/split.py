"""Put each group of copies on one side, and remember it for the next time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.dataset import write_split
from whosthat.data.picture_split import earlier_sides, split_pictures, summarise, write_sides
from whosthat.data.shards import Shards
from whosthat.duplicates.stored import read_groups
from whosthat.errors import WhosthatError
from whosthat.records.files import write_json
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourParams

CLASSES_NAMED = 20


def run(workspace: Workspace, params: ColourParams) -> None:
    pictures = Shards(workspace.data("pictures"))
    groups = read_groups(workspace.data("duplicates"), pictures.digest)
    sides = earlier_sides(workspace.result("sides.json"), params.split)
    images = split_pictures(pictures.manifest, groups, sides, params.split)
    summary = summarise(images, pictures.manifest)

    if small := summary["too_small_to_split"]:
        more = f", and {len(small) - CLASSES_NAMED} more" if len(small) > CLASSES_NAMED else ""
        print(
            f"Too small to split three ways: {', '.join(small[:CLASSES_NAMED])}{more}. "
            "A class needs four pictures that are not copies of one another."
        )
    for side in ("train", "validation", "test"):
        print(f"  {side}: {summary[side]['images']:,} images of {summary[side]['classes']} classes")
        if not summary[side]["images"]:
            raise WhosthatError(f"no picture is left for the {side} set. Add more, and run again.")
    outputs = workspace.split, *map(workspace.result, ["split.json", "sides.json"])
    with publishing(*outputs) as (folder, figures, memory):
        write_split(folder, images, pictures)
        write_json(figures, summary)
        write_sides(memory, sides, params.split)
