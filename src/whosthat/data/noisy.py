"""Stored noisy copies of the silhouettes."""

import hashlib
from collections.abc import Iterator
from functools import partial

import numpy as np

from whosthat.config.data import NoiseSettings
from whosthat.data.shards import Item, Shards
from whosthat.imaging.noise import add_noise
from whosthat.machine import parallel_map
from whosthat.progress import track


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
