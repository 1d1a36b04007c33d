"""What many pictures share, as a backdrop, a form or a fixture, is no evidence that two are one.

Two good parts under a fixed camera match as well as any copies do. Only the rest of the folder
tells that they are two: each matches many others just as well.
"""

from collections import defaultdict
from collections.abc import Mapping

from whosthat.audit.clusters import Clusters, Pair
from whosthat.audit.matching import Match

CROWD, LARGE_CROWD = 5, 30  # pictures from one camera; the larger needs no other evidence
FEWEST_SUBJECTS, OWN_SUBJECT = 3, 18  # grey levels by which a picture differs from every other
RE_ENCODING = 11  # and by which it may differ from its copy
RATIO = 0.5  # as in Lowe's test: a copy must be far nearer than the crowd is


def _reach_of_crowd(matches: Mapping[Pair, Match]) -> dict[int, float]:
    """For each picture, the difference up to which chains of matches lead to a crowd."""
    links = sorted((match.difference, pair) for pair, match in matches.items() if match.same_camera)
    clusters, reach = Clusters(), dict[int, float]()
    for difference, pair in links:
        waiting = [member for row in pair if row not in reach for member in clusters[row]]
        if clusters.merge(*pair) and len(clusters[pair[0]]) >= CROWD:
            reach |= dict.fromkeys(waiting, difference)
    return reach


def backdrop_limits(matches: Mapping[Pair, Match]) -> dict[int, float]:
    """For each picture on a shared backdrop, the largest local difference that a copy may have."""
    differences = defaultdict[int, list[float]](list)
    for pair, match in matches.items():
        for row in pair if match.same_camera else ():
            differences[row].append(match.difference)

    def has_subjects(crowd: list[int]) -> bool:
        own = sum(min(differences[row]) > OWN_SUBJECT for row in crowd)
        return len(crowd) >= CROWD and own >= FEWEST_SUBJECTS

    steady = Clusters(pair for pair, match in matches.items() if match.same_place).joined()
    moving = Clusters(pair for pair, match in matches.items() if match.same_camera).joined()
    crowds = [*filter(has_subjects, steady), *(c for c in moving if len(c) >= LARGE_CROWD)]
    reach = _reach_of_crowd(matches)
    return {row: min(RATIO * reach[row], RE_ENCODING) for crowd in crowds for row in crowd}
