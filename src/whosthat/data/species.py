"""The species table: number, name, types, generation and family."""

from pathlib import Path

import pandas as pd

from whosthat.errors import WhosthatError


def species_names(table: Path) -> dict[int, str]:
    try:
        species = pd.read_csv(
            table,
            usecols=["number", "name"],
            dtype={"number": int, "name": str},
            keep_default_na=False,
        )
    except ValueError as error:
        raise WhosthatError(
            f"{table} is not as `whosthat species` writes it ({error}). Run that to restore it."
        ) from error
    return dict(zip(species["number"], species["name"], strict=True))
