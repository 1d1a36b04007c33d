"""Stages of the `trials` section. Their `params.train` holds the trials' runs."""
