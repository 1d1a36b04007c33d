"""Store the vectors of one subject of the user's, with a thumbnail of each picture."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from whosthat.data.folders import files_under, read_file
from whosthat.data.gallery import shown
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage
from whosthat.records.bundles import write_bundle
from whosthat.vlm.looking import look
from whosthat.vlm.model import Vlm
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams

THUMBNAIL = 96


def run(workspace: Workspace, params: VlmParams, name: str) -> None:
    vlm, vectors, thumbnails = Vlm(params.model), [], []
    for path in files_under([workspace.root / params.own[name]]):
        try:
            content = read_file(path)
            vectors.append(look(vlm, shown(content, params.model.size)[None])["vectors"][0])
            thumbnails.append(shown(content, THUMBNAIL))
        except UnreadableImage as error:
            print(f"Left out {path.name}: {error}")
    if not vectors:
        raise WhosthatError(f"vlm.own.{name}: {params.own[name]} holds no readable picture.")
    parts = {"vectors": np.stack(vectors), "thumbnails": np.stack(thumbnails)}
    write_bundle(workspace.data(f"vlm/vectors/own-{name}"), parts)
