"""The species table: number, name, types, generation and family."""

import csv
import re
import unicodedata
from pathlib import Path

import pandas as pd

from whosthat.errors import WhosthatError

REGIONS = {"alola": "Alolan"}  # forms that colour pictures count as classes of their own


def with_region(name: str, form: str) -> str:
    return f"{REGIONS[form]} {name}" if form in REGIONS else name


def plain_name(name: str) -> str:
    """What `Mr. Mime`, `MrMime` and `mr mime` have in common."""
    spelled = unicodedata.normalize("NFKD", name.lower()).replace("♀", "f").replace("♂", "m")
    return re.sub(r"[^a-z0-9]", "", spelled)


def read_species(table: Path, *columns: str) -> pd.DataFrame:
    """Names and other columns, by number. The table may have been saved from a spreadsheet."""

    def refusal(cause: object) -> WhosthatError:
        return WhosthatError(f"{table}: {cause}. `whosthat species` restores the table.")

    try:
        rows = pd.read_csv(table, sep=None, engine="python", dtype=str, encoding="utf-8-sig")
        rows = rows.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
        species = pd.DataFrame({column: rows[column].str.strip() for column in ("name", *columns)})
        species.index = pd.Index(rows["number"].map(int))
    except KeyError as error:
        raise refusal(f"its first row has no column {error}") from error
    except (ValueError, csv.Error) as error:
        raise refusal(error) from error
    unusable = species.isna().any(axis=1) | species["name"].duplicated()
    if (unusable := unusable | species.index.duplicated()).any():
        raise refusal(f"species {species.index[unusable][0]} has an empty cell, or is listed twice")
    return species


def species_names(table: Path) -> dict[int, str]:
    return read_species(table)["name"].to_dict()
