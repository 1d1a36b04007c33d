"""The split stage, for silhouettes, trials and colour pictures."""

from pathlib import Path
from typing import Any

import pandas as pd

from whosthat.config.data import SplitSettings, TrialSplit
from whosthat.config.params import ColourParams, SilhouetteParams
from whosthat.data import picture_split
from whosthat.data.dataset import SPLITS, open_stores, write_split
from whosthat.data.outline_split import split_outlines, summarise_outlines
from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError, listed, printable
from whosthat.storage import atomic_write, write_json
from whosthat.workspace import Workspace

CLASSES_NAMED = 20


def _store(
    workspace: Workspace, images: pd.DataFrame, stores: list[Shards], summary: dict[str, Any]
) -> None:
    with atomic_write(workspace.split, workspace.result("split.json")) as (folder, figures):
        write_split(folder, images, stores)
        write_json(figures, summary)


def store_outline_split(
    workspace: Workspace, settings: SplitSettings, trial: TrialSplit | None = None
) -> None:
    silhouettes, noise = stores = open_stores(workspace)
    images = split_outlines(
        silhouettes.manifest, noise.manifest, silhouettes.pixels, settings, trial
    )
    _store(workspace, images, stores, summary := summarise_outlines(images))
    largest = summary["largest_group"]
    print(
        f"{summary['groups']:,} groups; the largest has {largest['outlines']} outlines "
        f"({', '.join(largest['species'])})."
    )
    for name, size in summary["test"].items():
        print(f"  {name}: {size['images']:,} images of {size['species']} species")


def split_silhouettes(workspace: Workspace, params: SilhouetteParams) -> None:
    store_outline_split(workspace, params.split)


def split_colour(workspace: Workspace, params: ColourParams) -> None:
    (pictures,), memory = open_stores(workspace), workspace.result("sides.json")
    groups = picture_split.read_groups(workspace.data("duplicates"), pictures.digest)
    # The results move when params.yaml gains or loses its other sections.
    places = [memory, *(workspace.colour(beside).result(memory.name) for beside in (True, False))]
    splits = picture_split.earlier_splits(next(filter(Path.exists, places), memory), params.split)
    earlier = dict(splits)
    images = picture_split.split_pictures(pictures.manifest, groups, splits, params.split)
    summary = picture_split.summarise_pictures(images, pictures.manifest, groups)
    summary["moved"] = picture_split.moved_since(earlier, images, pictures.manifest)
    if summary["moved"]:
        print(*listed("Pictures that changed their split", summary["moved"]), sep="\n")
    if small := summary["too_small_to_split"]:
        more = f", and {len(small) - CLASSES_NAMED} more" if len(small) > CLASSES_NAMED else ""
        print(
            f"Too small to split three ways: {printable(', '.join(small[:CLASSES_NAMED]))}{more}. "
            "A class needs four pictures that are not copies of one another."
        )
    for label, lacking in list(summary["absent"].items())[:CLASSES_NAMED]:
        print(f"`{printable(label)}` has no {' or '.join(lacking)} picture.")
    for name in SPLITS:
        print(f"  {name}: {summary[name]['images']:,} images of {summary[name]['classes']} classes")
        if not summary[name]["images"]:
            raise WhosthatError(f"no picture is left for the {name} set. Add more, and run again.")
    _store(workspace, images, [pictures], summary)
    with atomic_write(memory) as (draft,):
        picture_split.write_splits(draft, splits, params.split)
