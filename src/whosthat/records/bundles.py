"""A bundle is a sealed folder of arrays and tables, with a few facts in its index."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.records.files import INDEX, read_document, verify, write_index
from whosthat.workspace.publishing import publishing


def write_bundle(
    folder: Path, parts: Mapping[str, np.ndarray | pd.DataFrame], **facts: Any
) -> None:
    with publishing(folder) as (draft,):
        draft.mkdir()
        for name, part in parts.items():
            if isinstance(part, pd.DataFrame):
                part.to_parquet(draft / f"{name}.parquet", index=False)
            else:
                np.save(draft / f"{name}.npy", part, allow_pickle=False)
        write_index(draft, "bundle", **facts)


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder, self.facts = folder, read_document(folder / INDEX, "bundle")

    def file(self, name: str) -> Path:
        verify(self.folder / name, self.facts["files"][name])
        return self.folder / name

    def array(self, name: str) -> np.ndarray:
        return np.load(self.file(f"{name}.npy"), mmap_mode="r")

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.file(f"{name}.parquet"))
