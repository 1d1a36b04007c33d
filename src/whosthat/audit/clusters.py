"""Disjoint sets. SciPy has them too, but would take the `audit` extra past its size."""

from collections.abc import Iterable

Pair = tuple[int, int]


class Clusters:
    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self._members: dict[int, list[int]] = {}
        for pair in pairs:
            self.merge(*pair)

    def __getitem__(self, row: int) -> list[int]:
        """Its cluster. The first member stands for it."""
        return self._members.get(row) or [row]

    def connected(self, first: int, second: int) -> bool:
        return self[first][0] == self[second][0]

    def merge(self, first: int, second: int) -> bool:
        """Returns whether they were apart."""
        if self.connected(first, second):
            return False
        smaller, larger = sorted((self[first], self[second]), key=len)
        larger += smaller
        self._members |= dict.fromkeys([larger[0], *smaller], larger)
        return True

    def joined(self) -> list[list[int]]:
        """The clusters of two or more."""
        return sorted(sorted(rows) for row, rows in self._members.items() if rows[0] == row)
