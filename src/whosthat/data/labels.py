"""Each file's class, split and subject: from its folders, or from the tables that name it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from whosthat.config.data import LabelSettings
from whosthat.data.folders import SPLIT_NAME, Place, files_in, may_be_image, places_of, read_file
from whosthat.data.tables import SUFFIXES, FileIndex, Table, read_table
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage

LABEL_HEADINGS = ["label", "labels", "class", "classes", "class name", "label name", "category"]
LABEL_HEADINGS += ["species", "breed", "diagnosis", "dx", "target", "class id", "label id"]
SPLIT_HEADINGS = ("split", "subset", "set", "data set", "partition")
SUBJECT_HEADINGS = ["patient", "patient id", "subject id", "lesion id", "object id", "group id"]
SUBJECT_HEADINGS += ["clip id", "video id"]
PREDICTED = ("probability", "confidence")  # a table with such a column holds a model's answers
NO_CLASS = {"unlabeled", "unlabelled"}  # Roboflow's column for images without one
YES, NO = {"1", "1.0", "1,0", "true"}, {"0", "0.0", "0,0", "false", ""}
NO_FOLDER = "it is in no class folder"
OUTSIDE = ".labels"  # where a table from outside the folder counts as lying

Stated = dict[str, set[str]]  # labels by file


@dataclass
class Labels:
    places: dict[str, Place]  # of every file but the tables
    unlabelled: dict[str, str] = field(default_factory=dict)  # the reason, by file or by row
    notes: list[str] = field(default_factory=list)

    @property
    def classes(self) -> set[str]:
        return {p.label for name, p in self.places.items() if p.label and may_be_image(name)}


def table_name(folder: str | Path, table: str | None) -> str | None:
    """Its name among the folder's files."""
    if table is None:
        return None
    inside = PurePosixPath(os.path.relpath(table, folder))
    return f"{OUTSIDE}/{inside.name}" if inside.parts[0] == ".." else str(inside)


def files_with_table(
    folder: Path, table: Path | None, passed_over: dict[str, str]
) -> dict[str, Path]:
    files = files_in(folder, passed_over)
    if table and not table.is_file():
        raise WhosthatError(f"the table of labels, {table}, is not a file.")
    return files | {str(table_name(folder, str(table))): table} if table else files


def _is_about_files(table: Table) -> bool:
    """And is neither a model's answers, nor prose that mentions one."""
    is_prose = table.name.lower().endswith(".txt") and 2 * sum(map(bool, table.files)) <= len(
        table.files
    )
    return not (is_prose or table.column(*PREDICTED))


def _tables(names: Collection[str], read: Callable[[str], bytes], given: str | None) -> list[Table]:
    found = [name for name in names if name.lower().endswith(SUFFIXES)]
    # Kaggle's sample submission gives every test image one made-up label.
    candidates = [given] if given else [name for name in found if "submission" not in name.lower()]
    index, tables = FileIndex(sorted({*names} - {*found, given}) if candidates else ()), []
    for name in candidates:
        try:
            table = read_table(name, read(name), index)
        except UnreadableImage as error:  # else it is listed with the other unreadable files
            if given:
                raise WhosthatError(f"cannot read {PurePosixPath(name).name}: {error}.") from error
            table = None
        if given and not table:
            raise WhosthatError(
                f"no column of {PurePosixPath(name).name} names the folder's files."
            )
        if table and (given or _is_about_files(table)):
            tables.append(table)
    return tables


def _split_in(text: str) -> str | None:
    match = SPLIT_NAME.fullmatch(text)
    return match and match.lastgroup


def _split_of_table(table: Table) -> str | None:
    words = re.split(r"[\W_]", PurePosixPath(table.name).stem)
    return splits.pop() if len(splits := {*filter(None, map(_split_in, words))}) == 1 else None


def _row_labels(table: Table, settings: LabelSettings) -> tuple[list[set[str]], bool] | None:
    """Each row's labels, and whether the table says that they are such. None if it has none."""
    wanted = [settings.label_column] if settings.label_column else LABEL_HEADINGS
    if heading := table.column(*wanted):
        return [{cell} - {""} for cell in table.columns[heading]], True
    taken = table.column(*SPLIT_HEADINGS), _subject_column(table, settings)
    others = {name: cells for name, cells in table.columns.items() if name not in taken}
    if settings.label_column or not others:
        return None
    is_ticked = all({*map(str.lower, cells)} <= YES | NO for cells in others.values())
    if table.has_header and len(others) > 1 and is_ticked:
        rows = (zip(others, row, strict=True) for row in zip(*others.values(), strict=True))
        ticked = ({name for name, cell in row if cell.lower() in YES} for row in rows)
        return [{name for name in names if name.lower() not in NO_CLASS} for names in ticked], True
    cells = next(iter(others.values()))
    never_repeats = len({*cells}) == len(cells) > 2  # as captions and dates do
    if (table.has_header and len(others) > 1) or never_repeats:
        return None
    return [{cell} - {""} for cell in cells], False


def _subject_column(table: Table, settings: LabelSettings) -> str | None:
    if settings.group_column:
        return table.column(settings.group_column)
    return None if settings.group_pattern else table.column(*SUBJECT_HEADINGS)


def _respelt(stated: Stated, known: set[str]) -> Stated:
    """`Cat` is `cat`, but letters keep their case. `cat;dog` is two labels if either is one."""
    counts = Counter(label for labels in stated.values() for label in labels)
    usual = {name.casefold(): name for name in [*sorted(counts, key=counts.__getitem__), *known]}

    def parted(label: str) -> list[str]:
        parts = [part.strip(" '\"") for part in re.split(r"[;|,]", label.strip("[]"))]
        is_list = label.startswith("[") and label.endswith("]")
        if is_list or (parts[1:] and any(part.casefold() in usual for part in parts)):
            return [part for part in parts if part]
        return [label]

    def spelt(label: str) -> str:
        return label if len(label) == 1 or label in known else usual.get(label.casefold(), label)

    meanings = {label: list(map(spelt, parted(label))) for label in counts}
    return {file: {m for one in labels for m in meanings[one]} for file, labels in stated.items()}


class _Reader:
    def __init__(self, images: list[str], settings: LabelSettings, has_labels: bool) -> None:
        self.settings = settings
        self.result = Labels(dict(zip(images, places_of(images), strict=True)))
        if has_labels and len(self.result.classes) < 2:  # a lone `images` is no class
            self._unlabel(images)
        self._folder_classes, self._stated = self.result.classes, defaultdict[str, set[str]](set)
        self._lacking: dict[str | None, str] = {}  # why a file has no label, by its split

    def _unlabel(self, files: Iterable[str]) -> None:
        for file in files:
            self._set(file, label=None)

    def _set(self, file: str, **facts: str | None) -> None:
        self.result.places[file] = replace(self.result.places[file], **facts)

    def _rows(self, table: Table) -> dict[int, str]:
        """The file of each row that has one."""
        rows, split, places = {}, _split_of_table(table), self.result.places
        for row, files in enumerate(table.files):
            files = [file for file in files if places[file].split == split] or files
            if len(files) == 1:
                rows[row] = files[0]
            else:
                why = f"it may mean {files[0]} or {files[1]}" if files else "there is no such file"
                self.result.unlabelled[f"{table.name}: {table.paths[row]}"] = why
        return rows

    def take(self, table: Table, split: str | None) -> None:
        """`split` is that of all its rows, if its name tells."""
        rows, places = self._rows(table), self.result.places
        touched = {places[file].split for file in rows.values()}
        if found := _row_labels(table, self.settings):
            stated: Stated = defaultdict(set)
            for row, file in rows.items():
                stated[file] |= found[0][row]
            self._take_labels(table, _respelt(stated, self._folder_classes), found[1], touched)
        else:
            wanted, options = self.settings.label_column or "label", ", ".join(table.columns)
            why = (
                f"{table.name} has no column `{wanted}`; with --label-column, choose of: {options}"
            )
            if self.settings.labels:
                raise WhosthatError(f"{why}.")
            self._lacking = dict.fromkeys(touched, why) | self._lacking

        subjects, splits = _subject_column(table, self.settings), table.column(*SPLIT_HEADINGS)
        for row, file in rows.items():
            if places[file].split is None and file in self._stated:
                self._set(file, split=_split_in(table.columns[splits][row]) if splits else split)
            if subjects:
                self._set(file, subject=table.columns[subjects][row].casefold() or None)
        if subjects:
            self.result.notes.append(f"Each `{subjects}` of {table.name} stays in one split.")

    def _take_labels(
        self, table: Table, stated: Stated, is_named: bool, touched: set[str | None]
    ) -> None:
        """Class folders count for more than a table that merely lies beside them."""
        places = self.result.places
        pairs = {(one, places[f].label) for f in stated for one in stated[f] if places[f].label}
        labels, folders = ({pair[side] for pair in pairs} for side in (0, 1))
        is_recoded = len(pairs) == len(labels) == len(folders)
        if pairs and not self.settings.labels and (is_recoded or labels & folders or not is_named):
            names = {label: folder or label for label, folder in pairs} if is_recoded else {}
            stated = {
                file: {names.get(label, label) for label in own}
                for file, own in stated.items()
                if not places[file].label
            }
            if not is_recoded:
                self.result.notes.append(
                    f"{table.name} differs from the class folders, which count. To take its "
                    "labels, name it with --labels, or as `colour.pictures.labels`."
                )
        else:
            if pairs or self._folder_classes.isdisjoint(set().union(*stated.values())):
                self._unlabel([file for file, place in places.items() if place.split in touched])
            self.result.notes.append(f"{table.name} labels {len(stated):,} files.")
        self._lacking |= dict.fromkeys(touched, f"it has no row in {table.name}")
        for file, own in stated.items():
            self._stated[file] |= own

    def finish(self) -> Labels:
        result, pattern = self.result, self.settings.group_pattern
        for file, labels in _respelt(self._stated, self._folder_classes).items():
            if len(labels) == 1:
                self._set(file, label=min(labels))
            else:
                several = f"it has several labels: {', '.join(sorted(labels))}"
                result.unlabelled[file] = several if labels else "its row has no label"
        labelled = {place.split for place in result.places.values() if place.label}
        for file, place in result.places.items():
            if not place.label:
                is_bare = place.split and labelled and place.split not in labelled
                why = f"the {place.split} set has no labels" if is_bare else NO_FOLDER
                result.unlabelled.setdefault(file, self._lacking.get(place.split, why))
            if pattern and (match := re.search(pattern, file)):
                self._set(file, subject=match[1 if match.groups() else 0])
        wanted = self.settings.group_column or pattern
        lacking = [name for name, p in result.places.items() if p.label and not p.subject]
        if wanted and not any(place.subject for place in result.places.values()):
            raise WhosthatError(f"`{wanted}` gives no file a group, by a column or by its path.")
        if wanted and lacking:
            result.notes.append(f"Files without a group: {len(lacking):,}, such as {lacking[0]}.")
        return result


def read_labels(
    names: Collection[str], read: Callable[[str], bytes], settings: LabelSettings, table: str | None
) -> Labels:
    """`table` is the name of the one that the settings give."""
    tables = _tables(names, read, table)
    own = {each.name for each in tables}
    has_labels = any(_row_labels(each, settings) for each in tables)
    reader = _Reader([name for name in names if name not in own], settings, has_labels)
    splits = list(map(_split_of_table, tables))
    for each, split in zip(tables, splits, strict=True):
        reader.take(each, split if len({*splits} - {None}) > 1 else None)
    return reader.finish()


def labelled_folder(folder: Path, settings: LabelSettings) -> tuple[dict[str, Path], Labels]:
    """Its files without the tables, and their labels."""
    hidden, table = dict[str, str](), Path(settings.labels) if settings.labels else None
    files, name = files_with_table(folder, table, hidden), table_name(folder, settings.labels)
    labels = read_labels(files, lambda file: read_file(files[file]), settings, name)
    labels.unlabelled = hidden | labels.unlabelled
    return {name: files[name] for name in labels.places}, labels
