"""From signatures to groups of copies. The audit and the splitter both come here."""

from __future__ import annotations

import io
from collections.abc import Sequence

from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from whosthat.audit.candidates import NEIGHBOURS, candidate_pairs
from whosthat.audit.matching import are_copies
from whosthat.audit.signatures import Signature, signature_of
from whosthat.config.params import ColourParams
from whosthat.data.picture_split import write_groups
from whosthat.data.shards import Shards
from whosthat.storage import atomic_write
from whosthat.system import parallel_map, track
from whosthat.workspace import Workspace


def _are_copies(pair: tuple[Signature, Signature]) -> bool:
    return are_copies(*pair)


def _links_among(signatures: Sequence[Signature], rows: list[int]) -> list[tuple[int, int]]:
    if len(rows) < 2:
        return []
    pairs = [(rows[a], rows[b]) for a, b in candidate_pairs([signatures[row] for row in rows])]
    with threadpool_limits(1):  # the workers have a core each
        verdicts = parallel_map(_are_copies, ((signatures[a], signatures[b]) for a, b in pairs))
        compared = zip(pairs, track(verdicts, len(pairs), "Comparing pictures"), strict=True)
        return [pair for pair, same in compared if same]


def find_copies(signatures: Sequence[Signature]) -> list[list[int]]:
    """Every group of rows, single ones included."""
    groups, first_with = DisjointSet(range(len(signatures))), dict[str, int]()
    for row, signature in enumerate(signatures):
        groups.merge(row, first_with.setdefault(signature.pixel_hash, row))

    # In the order of their hashes, so that names and places do not change the outcome.
    rows = distinct = [row for _, row in sorted(first_with.items())]
    while found := _links_among(signatures, rows):
        for link in found:
            groups.merge(*link)
        # In a large group, each copy sees only its nearest few, so one of each is compared again.
        large = (row for row in distinct if groups.subset_size(row) > NEIGHBOURS)
        rows = list({groups[row]: row for row in large}.values())
    return sorted(sorted(group) for group in groups.subsets())


def _signature(png: bytes) -> Signature:
    return signature_of(Image.open(io.BytesIO(png)))


def group_duplicates(workspace: Workspace, params: ColourParams) -> None:
    """Group the pictures that are copies of one another, as `whosthat audit` does."""
    pictures = Shards(workspace.data("pictures"))
    signatures = track(parallel_map(_signature, pictures), len(pictures), "Describing pictures")
    groups = find_copies(list(signatures))
    with atomic_write(workspace.data("duplicates")) as (folder,):
        write_groups(folder, pictures.manifest, groups, pictures.digest)
    print(f"{len(pictures):,} pictures form {len(groups):,} groups.")
