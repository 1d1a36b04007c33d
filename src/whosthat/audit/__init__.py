"""Finds colour pictures that are copies of one another. Needs no torch and no weights."""
