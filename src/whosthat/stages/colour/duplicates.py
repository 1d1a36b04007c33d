"""Group the pictures that are copies of one another, as `whosthat audit` does."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from PIL import Image

from whosthat.data.shards import Shards
from whosthat.duplicates.groups import find_copies
from whosthat.duplicates.signature import Signature, signature_of
from whosthat.duplicates.stored import write_groups
from whosthat.machine import parallel_map
from whosthat.progress import track
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourParams


def _signature(png: bytes) -> Signature:
    return signature_of(Image.open(io.BytesIO(png)))


def run(workspace: Workspace, params: ColourParams) -> None:
    pictures = Shards(workspace.data("pictures"))
    signatures = track(parallel_map(_signature, pictures), len(pictures), "Describing pictures")
    groups = find_copies(list(signatures))
    with publishing(workspace.data("duplicates")) as (folder,):
        write_groups(folder, pictures.manifest, groups, pictures.digest)
    print(f"{len(pictures):,} pictures form {len(groups):,} groups.")
