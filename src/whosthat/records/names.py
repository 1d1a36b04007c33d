"""The names of the colour tests, and how a leaked one is marked."""

UNSEEN, COPIED = "unseen", "copied"
COPIED_LEAKED = "copied-leaked"


def marked(test: str) -> str:
    """A test's name, for places that have no room for a `leaked` column."""
    return COPIED_LEAKED if test == COPIED else test
