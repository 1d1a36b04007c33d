"""A user's folder: the files that may be images, and the class and split that each path gives."""

import mimetypes
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage, require_image

FILE_LIMIT = 2**30
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"}
LITTER |= {".ipynb_checkpoints", ".appledouble", ".thumbnails", ".@__thumb"}
SIDECARS = {".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".md", ".names"}
SIDECARS |= {
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".xmp",
    ".aae",
    ".dvc",
    ".md5",
    ".mat",
    ".tfw",
    ".log",
}
HIDDEN = "a folder whose name starts with a dot is skipped; to use its images, rename it"
Folder = tuple[str, ...]
SPLIT_NAME = re.compile(
    r"(?P<prefix>.*?[_ -])??(?:(?P<train>train(?:ing)?)"
    r"|(?P<validation>val|valid|validation|validate|dev|eval|evaluation)"
    r"|(?P<test>test(?:ing)?|hold-?out))(?:[_ -]?(?:set|data|images|imgs|\d+|\(\d+\)))?",
    re.IGNORECASE,
)


def _holds_images(folder: Path) -> bool:
    kinds = (mimetypes.guess_type(file.name)[0] or "" for file in folder.glob("[!.]*"))
    return any(kind.startswith("image/") for kind in kinds)


def _walk(folder: Path, ancestors: frozenset[Path], hidden: list[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.lower() in LITTER or path.name.endswith("Zone.Identifier"):
            continue
        if path.name.startswith("."):
            hidden += [path] if _holds_images(path) else []
        elif not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
            yield path
        elif (real := path.resolve()) not in ancestors:  # a link may lead back up
            yield from _walk(path, ancestors | {real}, hidden)


def files_in(folder: Path, passed_over: dict[str, str] | None = None) -> dict[str, Path]:
    """Every file that may be an image, by its path inside the folder.

    A hidden folder of images may be meant as a class, so `passed_over` gets it, with the reason.
    """
    if not folder.is_dir():
        raise WhosthatError(f"{folder} is not a folder.")

    def name_of(path: Path) -> str:
        return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")

    hidden: list[Path] = []
    files = {name_of(path): path for path in _walk(folder, frozenset([folder.resolve()]), hidden)}
    if passed_over is not None:
        passed_over |= dict.fromkeys(map(name_of, hidden), HIDDEN)
    return files


def is_sidecar(path: Path) -> bool:
    """Labels, notes or metadata, which nobody meant as an image."""
    if path.suffix.lower() not in SIDECARS and path.name.upper() not in ("README", "LICENSE"):
        return False
    try:
        require_image(read_file(path))
    except UnreadableImage:
        return True
    return False


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """What a user names: each file as it is, and the files in each folder."""
    for path in paths:
        if not path.is_dir():
            yield path
        elif files := [file for file in files_in(path).values() if not is_sidecar(file)]:
            yield from files
        else:
            yield path  # to be refused with a reason, like a bad file


class Unreachable(UnreadableImage):
    """The fault lies with a disk, a link or a permission, and may pass."""


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise UnreadableImage(f"it is larger than {FILE_LIMIT // 2**30} GiB")
        if path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            raise UnreadableImage("it is a folder without images")
        if not (path.is_file() or path.is_dir()):
            raise UnreadableImage("it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise Unreachable(f"it cannot be opened: {error.strerror}") from error


@dataclass(frozen=True)
class Place:
    label: str | None
    split: str | None
    subject: str | None = None  # the user's own group: a patient, an object or a clip


class _Tree:
    def __init__(self, folders: set[Folder]) -> None:
        self.children: dict[Folder, set[str]] = defaultdict(set)
        for folder in folders:
            for depth, name in enumerate(folder):
                self.children[folder[:depth]].add(name)

    def names_in(self, folder: Folder) -> set[str]:
        return {name.casefold() for name in self.children.get(folder, ())}

    def unwrapped(self, folder: Folder, classes: set[str]) -> Folder:
        """Past folders that only enclose another, as unpacking an archive leaves them."""
        while len(self.names_in(folder)) == 1 and not self.names_in(folder) & classes:
            inner = (*folder, min(self.children[folder]))
            if not self.names_in(inner):
                break
            folder = inner
        return folder


def _splits_under(tree: _Tree, parent: Folder, is_known: bool) -> dict[str, str]:
    """Beside `test`, `train` is a split. Beside `bus` or `crash test`, it is a class."""
    names = tree.children[parent]
    named = {name: match for name in names if (match := SPLIT_NAME.fullmatch(name))}
    roles = {name: str(match.lastgroup) for name, match in named.items()}
    alike = len({(match["prefix"] or "").casefold() for match in named.values()}) == 1
    nested = all(tree.names_in((*parent, name)) for name in named)
    return roles if is_known or (len(set(roles.values())) > 1 and (alike or nested)) else {}


def _split_folders(tree: _Tree) -> dict[Folder, str]:
    """The shallowest ones. If one class has split folders, a lone `train` in another is one too."""
    for depth in sorted({len(parent) for parent in tree.children}):
        parents = [parent for parent in tree.children if len(parent) == depth]
        if any(_splits_under(tree, parent, False) for parent in parents):
            return {
                (*parent, name): role
                for parent in parents
                for name, role in _splits_under(tree, parent, True).items()
            }
    return {}


def _refuse_unnamed_split(tree: _Tree, top: Folder) -> None:
    for name in tree.children.get(top, ()):
        if (match := SPLIT_NAME.fullmatch(name)) and match["train"]:
            for other in sorted(tree.children[top] - {name}):
                if len(tree.names_in((*top, name)) & tree.names_in((*top, other))) > 1:
                    raise WhosthatError(
                        f"`{name}` and `{other}` hold the same folders, so they may be splits or "
                        f"classes. For splits, rename `{other}` to val or test; for classes, "
                        f"rename `{name}` to `{name}s`."
                    )


def _class_parents(tree: _Tree, splits: dict[Folder, str]) -> list[Folder]:
    """The folders whose subfolders are the classes."""
    top = tree.unwrapped((), set())
    if not any(map(tree.names_in, splits)) and all(split[:-1] != top for split in splits):
        # There are no splits, or they lie inside the classes.
        _refuse_unnamed_split(tree, top)
        return [top]
    listed = (tree.names_in(tree.unwrapped(split, set())) for split in splits)
    classes = {name for names in listed if len(names) > 1 for name in names}
    return [tree.unwrapped(split, classes) for split in splits]


def _spellings(tree: _Tree, parents: set[Folder]) -> dict[str, str]:
    """`Cat` in one split is `cat` in another. Side by side, `a` and `A` are two classes."""
    siblings = [{name.strip() for name in tree.children.get(parent, ())} for parent in parents]
    twins = {k for names in siblings for k, n in Counter(map(str.casefold, names)).items() if n > 1}
    names = sorted(set().union(*siblings), reverse=True)
    first = {name.casefold(): name for name in names}
    return {name: first[name.casefold()] for name in names if name.casefold() not in twins}


def _unlabelled_splits(places: set[Place]) -> set[str]:
    """Those that share no class with training, as `test/unknown` and `val/images` do."""
    trained = {place.label for place in places if place.split == "train"} - {None}
    labelled = {place.split for place in places if place.label in trained}
    return {"validation", "test"} - labelled if trained else set()


def may_be_image(name: str) -> bool:
    return (mimetypes.guess_type(name.rpartition("/")[2])[0] or "image/").startswith("image/")


def places_of(names: list[str]) -> list[Place]:
    """Labels, notes and the like get a place too, but have no say in the layout."""
    folders = [tuple(unicodedata.normalize("NFC", name).split("/")[:-1]) for name in names]
    deciding = {folder for folder, name in zip(folders, names, strict=True) if may_be_image(name)}
    tree = _Tree(deciding or set(folders))
    splits = _split_folders(tree)
    parents, found = set(_class_parents(tree, splits)), {}
    for folder in set(folders):
        above = [folder[:depth] for depth in range(len(folder) + 1)]
        label = next((folder[len(each)].strip() for each in above[:-1] if each in parents), None)
        found[folder] = label, next((splits[each] for each in above if each in splits), None)
    spellings = _spellings(tree, parents)
    places = {
        folder: Place(spellings.get(label, label) if label else None, role)
        for folder, (label, role) in found.items()
    }
    unlabelled = _unlabelled_splits({places[folder] for folder in deciding})
    places |= {f: Place(None, p.split) for f, p in places.items() if p.split in unlabelled}
    return [places[folder] for folder in folders]
