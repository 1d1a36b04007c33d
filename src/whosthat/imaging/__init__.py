"""Pixels in, pixels out. Needs no torch."""
