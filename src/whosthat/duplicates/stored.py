"""The groups of a pipeline's pictures, as the `duplicates` stage stores them."""

from pathlib import Path

import pandas as pd

from whosthat.errors import WhosthatError
from whosthat.records.files import INDEX, read_document, verify, write_index

TABLE = "groups.parquet"


def write_groups(
    folder: Path, manifest: pd.DataFrame, groups: list[list[int]], pictures_digest: str
) -> None:
    """Each group is named after the smallest pixel hash in it."""
    numbers = pd.Series({row: number for number, rows in enumerate(groups) for row in rows})
    table = manifest[["id"]].assign(group=manifest["pixel_hash"].groupby(numbers).transform("min"))
    folder.mkdir()
    table.to_parquet(folder / TABLE, index=False)
    write_index(folder, "duplicates", shards=pictures_digest)


def read_groups(folder: Path, pictures_digest: str) -> pd.Series:
    index = read_document(folder / INDEX, "duplicates")
    verify(folder / TABLE, index["files"][TABLE])
    if index["shards"] != pictures_digest:
        raise WhosthatError("the groups were made from other pictures. Run `dvc repro`.")
    return pd.read_parquet(folder / TABLE)["group"]
