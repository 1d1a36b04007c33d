"""Drawing lots by name, so that a draw depends neither on order nor on what else is drawn."""

import hashlib


def lot(seed: int, *names: str) -> float:
    """A number in [0, 1)."""
    digest = hashlib.sha256("/".join([str(seed), *names]).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48
