"""Download every source into shards."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from whosthat.data.shards import Item, write_shards
from whosthat.data.sources import files_of
from whosthat.data.species import species_names
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    names = species_names(workspace.species_table)

    def items() -> Iterator[Item]:
        for name, source in params.fetch.items():
            for file in files_of(name, source, names):
                row = {"id": f"{name}/{file.path}", "source": name, **asdict(file)}
                del row["path"], row["content"]
                yield row, file.content

    with publishing(workspace.data("fetched")) as (folder,):
        manifest = write_shards(folder, items())
    print(f"Fetched {len(manifest):,} files of {manifest['species'].nunique():,} species.")
