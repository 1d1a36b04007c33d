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


def species_names(table: Path) -> dict[int, str]:
    """Names by number. The table may have been saved again from a spreadsheet."""

    def refusal(cause: object) -> WhosthatError:
        return WhosthatError(f"{table}: {cause}. `whosthat species` restores the table.")

    try:
        rows = pd.read_csv(table, sep=None, engine="python", dtype=str, encoding="utf-8-sig")
        rows = rows.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
        numbers, names = rows["number"].map(int), rows["name"].str.strip()
    except KeyError as error:
        raise refusal(f"its first row has no column {error}") from error
    except (ValueError, csv.Error) as error:
        raise refusal(error) from error
    if (unusable := names.isna() | names.duplicated() | numbers.duplicated()).any():
        raise refusal(f"species {numbers[unusable].iloc[0]} has no name, or is listed twice")
    return dict(zip(numbers, names, strict=True))
