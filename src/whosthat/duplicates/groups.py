"""From signatures to groups of copies. The audit and the splitter both come here."""

from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from whosthat.duplicates.candidates import NEIGHBOURS, candidate_pairs
from whosthat.duplicates.likeness import are_copies
from whosthat.duplicates.signature import Signature
from whosthat.machine import parallel_map
from whosthat.progress import track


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
        # In a crowd of copies, each sees only its nearest few. Envoys find the other crowds.
        crowds = (row for row in distinct if groups.subset_size(row) > NEIGHBOURS)
        rows = list({groups[row]: row for row in crowds}.values())
    return sorted(sorted(group) for group in groups.subsets())
