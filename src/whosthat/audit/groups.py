"""From signatures to groups of copies. The audit and the splitter both come here."""

from __future__ import annotations

import io
from collections.abc import Sequence

from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from whosthat.audit import matching
from whosthat.audit.candidates import NEIGHBOURS, candidate_pairs
from whosthat.audit.signatures import Signature, signature_of
from whosthat.cache import FeatureCache
from whosthat.config.params import ColourParams
from whosthat.data.picture_split import write_groups
from whosthat.data.shards import Shards
from whosthat.fingerprint import fingerprint
from whosthat.storage import atomic_write
from whosthat.system import parallel_map, track
from whosthat.workspace import Workspace

Verdicts = dict[str, bool]  # by the pixel hashes of two pictures


def _are_copies(pair: tuple[Signature, Signature]) -> bool:
    return matching.are_copies(*pair)


def _links_among(
    signatures: Sequence[Signature], rows: list[int], verdicts: Verdicts
) -> list[tuple[int, int]]:
    if len(rows) < 2:
        return []
    pairs = [(rows[a], rows[b]) for a, b in candidate_pairs([signatures[row] for row in rows])]
    keyed = {"".join(signatures[row].pixel_hash[:16] for row in pair): pair for pair in pairs}
    new = {key: pair for key, pair in keyed.items() if key not in verdicts}
    with threadpool_limits(1):  # the workers have a core each
        found = parallel_map(_are_copies, ((signatures[a], signatures[b]) for a, b in new.values()))
        verdicts.update(zip(new, track(found, len(new), "Comparing pictures"), strict=True))
    return [pair for key, pair in keyed.items() if verdicts[key]]


def find_copies(
    signatures: Sequence[Signature], verdicts: Verdicts | None = None
) -> list[list[int]]:
    """Every group of rows, single ones included. Pairs that are compared go into `verdicts`."""
    verdicts = {} if verdicts is None else verdicts
    groups, first_with = DisjointSet(range(len(signatures))), dict[str, int]()
    for row, signature in enumerate(signatures):
        groups.merge(row, first_with.setdefault(signature.pixel_hash, row))

    # In the order of their hashes, so that names and places do not change the outcome.
    rows = distinct = [row for _, row in sorted(first_with.items())]
    while found := _links_among(signatures, rows, verdicts):
        for link in found:
            groups.merge(*link)
        # In a large group, each copy sees only its nearest few, so one of each is compared again.
        large = (row for row in distinct if groups.subset_size(row) > NEIGHBOURS)
        rows = list({groups[row]: row for row in large}.values())
    return sorted(sorted(group) for group in groups.subsets())


def _signature(png: bytes) -> Signature:
    return signature_of(Image.open(io.BytesIO(png)))


def _signatures(pictures: Shards, cache: FeatureCache) -> list[Signature]:
    hashes = pictures.manifest["pixel_hash"].tolist()
    found = {key: Signature.from_arrays(key, entry) for key in hashes if (entry := cache.get(key))}
    new = {key: row for row, key in enumerate(hashes) if key not in found}
    made = parallel_map(_signature, (pictures.item(row).tobytes() for row in new.values()))
    for key, signature in zip(new, track(made, len(new), "Describing pictures"), strict=True):
        cache.put(key, signature.as_arrays())
        found[key] = signature
    return [found[key] for key in hashes]


def group_duplicates(workspace: Workspace, params: ColourParams) -> None:
    """Group the pictures that are copies of one another, as `whosthat audit` does.

    Candidates are sought among all, so that the groups are those of a cold run. Only new pictures
    are described, and only new pairs compared.
    """
    pictures = Shards(workspace.data("pictures"))
    cache = FeatureCache(workspace.features, fingerprint(matching.__name__))
    groups = find_copies(_signatures(pictures, cache), verdicts := cache.recall(workspace.pipeline))
    cache.remember(workspace.pipeline, verdicts)
    with atomic_write(workspace.data("duplicates")) as (folder,):
        write_groups(folder, pictures.manifest, groups, pictures.digest)
    print(f"{len(pictures):,} pictures form {len(groups):,} groups.")
