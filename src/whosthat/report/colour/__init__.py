"""The colour report."""
