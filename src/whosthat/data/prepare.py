"""From fetched files to labelled images, their silhouettes, and noisy copies of those."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from whosthat.config.data import NoiseSettings, SilhouetteSettings
from whosthat.config.params import Params, SilhouetteParams
from whosthat.data.shards import LOCATION, Item, Shards, write_shards
from whosthat.data.species import species_names
from whosthat.imaging.decode import UnreadableImage, count_frames, read_frames
from whosthat.imaging.noise import add_noise
from whosthat.imaging.silhouette import outline_hash, silhouette_of
from whosthat.storage import atomic_write, write_csv
from whosthat.system import parallel_map, track
from whosthat.workspace import Workspace


def _frames_or_reason(content: bytes) -> int | str:
    try:
        return count_frames(content)
    except UnreadableImage as error:
        return str(error)


def readable_images(
    fetched: Shards, names: dict[int, str], rejected: list[dict[str, str]]
) -> Iterator[Item]:
    """Yield the files that decode, and append the others to `rejected` with the reason."""
    rows = fetched.manifest.drop(columns=LOCATION).to_dict("records")
    outcomes = track(parallel_map(_frames_or_reason, fetched), len(fetched), "Reading images")
    for row, content, outcome in zip(rows, fetched, outcomes, strict=True):
        if row["species"] not in names:
            outcome = f"species {row['species']} is not in the species table"
        if isinstance(outcome, str):
            rejected.append({"file": row["id"], "reason": outcome})
        else:
            yield {**row, "label": names[row["species"]], "frames": outcome}, content


def ingest(workspace: Workspace, params: Params) -> None:
    """Label the fetched files, and set aside those that cannot be read."""
    fetched, names = Shards(workspace.data("fetched")), species_names(workspace.species_table)
    rejected: list[dict[str, str]] = []
    with atomic_write(workspace.data("raw"), workspace.result("unreadable.csv")) as (
        folder,
        listing,
    ):
        manifest = write_shards(folder, readable_images(fetched, names, rejected))
        write_csv(listing, pd.DataFrame(rejected, columns=["file", "reason"]))
    print(f"Kept {len(manifest):,} files; results/unreadable.csv lists {len(rejected)} others.")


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


def make_silhouettes(workspace: Workspace, params: SilhouetteParams) -> None:
    """Take outlines from the transparency of the raw images."""
    raw = Shards(workspace.data("raw"))
    rejected: list[dict[str, str]] = []
    outputs = workspace.data("silhouettes"), workspace.result("no_outline.csv")
    with atomic_write(*outputs) as (folder, listing):
        manifest = write_shards(folder, silhouettes_of(raw, params.silhouettes, rejected))
        write_csv(listing, pd.DataFrame(rejected, columns=["file", "reason"]))
    print(
        f"Made {len(manifest):,} silhouettes; results/no_outline.csv lists {len(rejected)} frames."
    )


def instance_seed(seed: int, parent: str, tier: str, instance: int) -> int:
    """From names, not positions, so that adding an image or a tier changes no other image."""
    digest = hashlib.sha256(f"{seed}/{parent}/{tier}/{instance}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def _children(settings: NoiseSettings, outline: tuple[str, str, np.ndarray]) -> list[Item]:
    parent, label, pixels = outline
    children: list[Item] = []
    for name, tier in settings.tiers.items():
        for instance in range(settings.instances):
            seed = instance_seed(settings.seed, parent, name, instance)
            row = {"id": f"{parent}~{name}-{instance}", "parent": parent, "label": label}
            noisy = add_noise(pixels, tier, np.random.default_rng(seed))
            children.append(
                (row | {"tier": name, "instance": instance, "seed": seed}, noisy.tobytes())
            )
    return children


def noisy_copies(silhouettes: Shards, settings: NoiseSettings) -> Iterator[Item]:
    """Copies of each file's first outline. Later frames would add bulk and little else."""
    parents = silhouettes.manifest.drop_duplicates("parent")
    outlines = (
        (row.id, row.label, silhouettes.pixels(np.array([row.Index]))[0])
        for row in parents.itertuples()
    )
    families = parallel_map(partial(_children, settings), outlines)
    for children in track(families, len(parents), "Adding noise"):
        yield from children


def make_noise(workspace: Workspace, params: SilhouetteParams) -> None:
    """Store noisy copies of the silhouettes in every tier."""
    silhouettes = Shards(workspace.data("silhouettes"))
    with atomic_write(workspace.data("noise")) as (folder,):
        manifest = write_shards(folder, noisy_copies(silhouettes, params.noise))
    print(f"Made {len(manifest):,} noisy images: {', '.join(params.noise.tiers)}.")
