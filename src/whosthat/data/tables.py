"""A user's tables about files: which column names the files, and which file each row means.

Nothing is taken from a table's layout on trust. Its delimiter, its sheet and its header are those
under which a column names the folder's files.
"""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePosixPath

import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError

from whosthat.imaging.decode import UnreadableImage

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", *WORKBOOKS)
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # those that Excel and Notepad write
LARGEST = 2**27  # two million rows of a path and a label
ROWS_TRIED, COLUMNS_TRIED = 10_000, 40  # in the search for the column of paths
EXTENSION = re.compile(r"\.[A-Za-z]\w{1,4}$")
PATH_HEADING = re.compile(r"file|path|image|img|photo|picture|name|\bid\b", re.IGNORECASE)

Grid = list[list[str]]


def text_of(content: bytes) -> str:
    text = from_bytes(content, cp_isolation=ENCODINGS, threshold=1, enable_fallback=False).best()
    return unicodedata.normalize("NFC", str(text or "")).lstrip("\ufeff")


def _parts(path: str) -> list[str]:
    folded = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return [part for part in folded.split("/") if part not in ("", ".")]


class FileIndex:
    """Finds a file by the end of its path, in any letter case, with or without its extension."""

    def __init__(self, names: Iterable[str]) -> None:
        self._ends: dict[str, list[str]] = defaultdict(list)
        self._whole: dict[str, list[str]] = defaultdict(list)
        for name in names:
            *folders, file = _parts(name)
            stem = EXTENSION.sub("", file)
            # A spreadsheet drops the zeros of 007.
            for last in {file, stem, str(int(stem)) if stem.isdecimal() else stem}:
                self._whole["/".join([*folders, last])].append(name)
                for start in range(len(folders) + 1):
                    self._ends["/".join([*folders[start:], last])].append(name)

    def find(self, cell: str, folder: str = "") -> list[str]:
        """All that it may mean. Those in `folder`, where its table lies, come before others."""
        parts = _parts(cell)
        found = self._whole.get("/".join(_parts(folder) + parts))
        found = found or self._ends.get("/".join(parts))
        longer = (self._whole.get("/".join(parts[start:])) for start in range(1, len(parts)))
        found = found or next(filter(None, longer), [])  # as it was on another machine
        if len(found) > 1:
            found = [name for name in found if name.startswith(f"{folder}/")] or found
            spelt = cell.replace("\\", "/").removeprefix("./")
            found = [name for name in found if f"/{spelt}" in f"/{name}"] or found
        return found


@dataclass(frozen=True)
class Table:
    name: str
    paths: list[str]  # as each row spells it
    files: list[list[str]]  # that each row may mean
    columns: dict[str, list[str]]  # the others, by heading or else by place
    has_header: bool

    def column(self, *headings: str) -> str | None:
        """The first of these that it has, in any letter case and with any separator."""
        own = {re.sub(r"[\W_]", "", heading.casefold()): heading for heading in self.columns}
        keys = (re.sub(r"[\W_]", "", heading.casefold()) for heading in headings)
        return next((own[key] for key in keys if key in own), None)


def _grids(name: str, content: bytes) -> Iterator[Grid]:
    """Each way to read the file."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in WORKBOOKS:
        with suppress(CalamineError):
            options = {"header": None, "dtype": str, "na_filter": False, "engine": "calamine"}
            for sheet in pd.read_excel(io.BytesIO(content), None, **options).values():
                yield sheet.to_numpy().tolist()
    elif suffix == ".jsonl":
        with suppress(ValueError):
            rows = pd.read_json(io.StringIO(text_of(content)), lines=True, dtype=object)
            yield [list(map(str, rows)), *rows.fillna("").map(str).to_numpy().tolist()]
    else:
        text = text_of(content)
        for delimiter in filter(text.__contains__, ",;\t| "):
            with suppress(csv.Error):
                stream = io.StringIO(text, newline="")
                yield list(csv.reader(stream, delimiter=delimiter, skipinitialspace=True))


def _path_column(grid: Grid, index: FileIndex, folder: str) -> tuple[tuple[int, int], int]:
    """The column that names the most files, after its score. Row numbers may name as many."""
    rows, scores = grid[:: 1 + len(grid) // ROWS_TRIED], [((0, 0), 0)]
    for place in range(min(COLUMNS_TRIED, max(map(len, rows), default=0))):
        cells = {
            row[place] for row in rows if place < len(row) and any(row[:place] + row[place + 1 :])
        }
        named = [cell for cell in cells if index.find(cell, folder)]
        scores.append(((len(named) * len(grid) // len(rows), sum(map(len, named))), place))
    return max(scores, key=lambda entry: entry[0])


def _table(name: str, grid: Grid, place: int, index: FileIndex, folder: str) -> Table:
    cells = pd.DataFrame(dict(enumerate(zip_longest(*grid, fillvalue=""))))
    files = [index.find(path, folder) for path in cells[place]]
    first = next(row for row, found in enumerate(files) if found)
    # Above the first file lie a title, the header, and rows whose files are gone.
    above = [
        row
        for row in range(first)
        if (cells.iloc[row] != "").sum() > 1 or PATH_HEADING.search(cells.iat[row, place])
        if not re.search(r"\d|\.\w+$", cells.iat[row, place])
    ]
    headed = [row for row in above if PATH_HEADING.search(cells.iat[row, place])]
    start = 1 + (headed or above or [-1])[-1]
    body = cells.iloc[start:][cells[place].iloc[start:] != ""]
    headings = cells.iloc[start - 1] if start else cells.columns.astype(str)
    columns = {
        headings[column]: [" ".join(cell.strip("\0").split()) for cell in body[column]]
        for column in cells.columns.drop(place)
        if headings[column] and (start or (column > place and body[column].any()))
    }
    return Table(name, body[place].tolist(), [files[row] for row in body.index], columns, start > 0)


def read_table(name: str, content: bytes, index: FileIndex) -> Table | None:
    """None if no column names the folder's files."""
    if len(content) > LARGEST:
        raise UnreadableImage(f"a table may have at most {LARGEST // 2**20} MiB")
    folder, best = name.rpartition("/")[0], ((0, 0), 0, Grid())
    for found in _grids(name, content):
        grid = [[cell.strip() for cell in row] for row in found]
        if (scored := _path_column(grid, index, folder))[0][0] > best[0][0]:
            best = *scored, grid
    (count, _), place, grid = best
    if not count:
        return None
    table = _table(name, grid, place, index, folder)
    # A bare number that happens to be a file's name, as in a list of boxes, makes no table.
    return table if table.has_header or any(map(EXTENSION.search, table.paths)) else None
