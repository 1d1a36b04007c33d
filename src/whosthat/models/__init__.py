"""Classifiers: each is an encoder and a head."""
