"""Names of tests and models that several stages must agree on."""

UNSEEN, COPIED = "unseen", "copied"
COPIED_LEAKED = "copied-leaked"
TEMPLATE_MODELS = ("template", "matcher")  # they have no network
ALONE = "/network"  # after a run's name: its scores without its templates


def marked(test: str) -> str:
    """A test's name, for places that have no room for a `leaked` column."""
    return COPIED_LEAKED if test == COPIED else test
