"""Raw images to silhouettes: a few evenly spaced frames of each."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from whosthat.config.data import SilhouetteSettings
from whosthat.data.shards import Item, Shards
from whosthat.imaging.decode import UnreadableImage, read_frames
from whosthat.imaging.silhouette import outline_hash, silhouette_of
from whosthat.machine import parallel_map
from whosthat.progress import track


def _outlines(settings: SilhouetteSettings, file: tuple[bytes, int]) -> dict[int, np.ndarray | str]:
    """By frame number: the silhouette, or the reason why there is none."""
    content, length = file
    indexes = sorted({step * length // settings.frames for step in range(settings.frames)})
    outcomes: dict[int, np.ndarray | str] = {}
    for index, frame in zip(indexes, read_frames(content, indexes), strict=True):
        try:
            outcomes[index] = silhouette_of(frame, settings.size)
        except UnreadableImage as error:
            outcomes[index] = str(error)
    return outcomes


def silhouettes_of(
    raw: Shards, settings: SilhouetteSettings, rejected: list[dict[str, str]]
) -> Iterator[Item]:
    """Yield each file's distinct outlines, and append frames without one to `rejected`."""
    files = zip(raw, raw.manifest["frames"], strict=True)
    results = track(parallel_map(partial(_outlines, settings), files), len(raw), "Silhouettes")
    for file, outcomes in zip(raw.manifest.itertuples(), results, strict=True):
        seen = set()
        for frame, pixels in outcomes.items():
            name = f"{file.id}#{frame}"
            if isinstance(pixels, str):
                rejected.append({"file": name, "reason": pixels})
            elif (outline := outline_hash(pixels)) not in seen:
                seen.add(outline)
                row = {"id": name, "parent": file.id, "label": file.label, "species": file.species}
                yield row | {"style": file.style, "outline_hash": outline}, pixels.tobytes()
