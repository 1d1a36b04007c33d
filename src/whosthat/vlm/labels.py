"""The model-labelled table of animals and groups."""

from pathlib import Path

import pandas as pd


def labelled(column: str) -> dict[str, str]:
    """`animal` or `group`, by the name of each species that has one."""
    table = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#", index_col="name")
    return table[column].dropna().to_dict()
