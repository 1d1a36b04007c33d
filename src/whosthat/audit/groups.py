"""From signatures to groups of copies. The audit and the splitter both come here."""

from collections.abc import Iterable, Sequence
from itertools import starmap
from math import inf
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from whosthat.audit import matching
from whosthat.audit.backdrops import backdrop_limits
from whosthat.audit.candidates import NEIGHBOURS, candidate_pairs
from whosthat.audit.clusters import Clusters, Pair
from whosthat.audit.matching import Match
from whosthat.audit.signatures import Signature
from whosthat.system import parallel_map, track

Verdicts = dict[str, Match | None]  # by the pixel hashes of two pictures


class Relations(NamedTuple):
    groups: list[list[int]]  # of two or more copies
    similar: list[Pair]  # no copies, though they seem to show one object or scene


def _compared(pair: tuple[Signature, Signature]) -> Match | None:
    return matching.compare(*pair)


def _matches_among(
    signatures: Sequence[Signature], rows: list[int], verdicts: Verdicts
) -> dict[Pair, Match]:
    if len(rows) < 2:
        return {}
    pairs = [(rows[a], rows[b]) for a, b in candidate_pairs([signatures[row] for row in rows])]
    keyed = {"".join(signatures[row].pixel_hash[:16] for row in pair): pair for pair in pairs}
    new = {key: pair for key, pair in keyed.items() if key not in verdicts}
    with threadpool_limits(1):  # the workers have a core each
        found = parallel_map(_compared, ((signatures[a], signatures[b]) for a, b in new.values()))
        verdicts.update(zip(new, track(found, len(new), "Comparing pictures"), strict=True))
    return {pair: Match(*match) for key, pair in keyed.items() if (match := verdicts[key])}


def identical(pixel_hashes: Iterable[str]) -> Clusters:
    first = dict[str, int]()
    return Clusters((first.setdefault(key, row), row) for row, key in enumerate(pixel_hashes))


def find_copies(signatures: Sequence[Signature], verdicts: Verdicts | None = None) -> Relations:
    """Pairs that are compared go into `verdicts`."""
    verdicts, hashes = {} if verdicts is None else verdicts, [s.pixel_hash for s in signatures]
    groups = identical(hashes)
    # In the order of their hashes, so that names and places do not change the outcome.
    distinct = [row for _, row in sorted({key: row for row, key in enumerate(hashes)}.items())]
    found = matches = _matches_among(signatures, distinct, verdicts)
    limits, linked = backdrop_limits(matches), Clusters()

    def join(pair: Pair, match: Match) -> bool:
        is_near = all(match.difference < limits.get(row, inf) for row in pair)
        return match.is_copy and is_near and linked.merge(*pair) and groups.merge(*pair)

    while sum(starmap(join, found.items())):
        # In a large group, each copy sees only its nearest few, so one of each is compared again.
        large = {linked[row][0]: row for row in distinct if len(linked[row]) > NEIGHBOURS}
        found = _matches_among(signatures, list(large.values()), verdicts)
    similar = [p for p in matches if not groups.connected(*p) and limits.keys().isdisjoint(p)]
    return Relations(groups.joined(), similar)
