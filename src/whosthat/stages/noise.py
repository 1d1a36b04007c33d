"""Store noisy copies of the silhouettes in every tier."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.noisy import noisy_copies
from whosthat.data.shards import Shards, write_shards
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    silhouettes = Shards(workspace.data("silhouettes"))
    with publishing(workspace.data("noise")) as (folder,):
        manifest = write_shards(folder, noisy_copies(silhouettes, params.noise))
    print(f"Made {len(manifest):,} noisy images: {', '.join(params.noise.tiers)}.")
