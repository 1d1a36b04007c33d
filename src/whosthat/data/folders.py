"""A user's folder of images: its files, and the class and split that each one's path gives it."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage

FILE_LIMIT = 2**30
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"}
SPLIT_FOLDER = re.compile(
    r"(?:.*[_ -])?(?:(?P<train>train(?:ing)?)|(?P<validation>val|valid|validation|validate|dev)"
    r"|(?P<test>test(?:ing)?))(?:[_ -]?(?:set|data|images|imgs|\d+))?",
    re.IGNORECASE,
)


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.lower() in LITTER:
            continue
        if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
            yield path
        elif (real := path.resolve()) not in ancestors:  # a link may lead back up
            yield from _walk(path, ancestors | {real})


def files_in(folder: Path) -> dict[str, Path]:
    """Every file that may be an image, by its path inside the folder."""
    if not folder.is_dir():
        raise WhosthatError(f"{folder} is not a folder.")
    return {
        os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace"): path
        for path in _walk(folder, frozenset([folder.resolve()]))
    }


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise UnreadableImage(f"it is larger than {FILE_LIMIT // 2**30} GiB")
        if not (path.is_file() or path.is_dir()):
            raise UnreadableImage("it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(f"it cannot be opened: {error.strerror}") from error


@dataclass(frozen=True)
class Place:
    label: str | None
    split: str | None


def _side(name: str) -> str | None:
    match = SPLIT_FOLDER.fullmatch(name)
    return match.lastgroup if match else None


def _split_folders(folders: list[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """A lone `train` among `car` and `bus` is a class; beside `test` it is a split."""
    named = defaultdict(set)
    for parts in folders:
        for depth, name in enumerate(parts):
            if _side(name):
                named[parts[:depth]].add(name)
    return {
        (*parent, name)
        for parent, names in named.items()
        for name in names
        if len(set(map(_side, names))) > 1
    }


def _wrappers(trails: list[list[str]]) -> int:
    """How many folders enclose all the others. A stray file beside one does not make it a class."""
    depth = 0
    while any(len(trail) > depth + 1 for trail in trails):
        if len({trail[depth].casefold() for trail in trails if len(trail) > depth}) > 1:
            break
        depth += 1
    return depth


def places_of(names: list[str]) -> list[Place]:
    """The class is the first folder that is neither a split nor a wrapper around everything."""
    folders = [tuple(unicodedata.normalize("NFC", name).split("/")[:-1]) for name in names]
    split_folders, sides, trails = _split_folders(folders), [], []
    for parts in folders:
        depths = [depth for depth in range(len(parts)) if parts[: depth + 1] in split_folders]
        sides.append(_side(parts[depths[0]]) if depths else None)
        trail = [name.strip() for depth, name in enumerate(parts) if depth not in depths]
        # As in `seg_train/seg_train/forest`, which unpacking an archive often gives.
        trails.append([name for name in trail if not depths or name != parts[depths[0]]])

    depth = _wrappers([t for t, side in zip(trails, sides, strict=True) if side] or trails)
    labels = [trail[depth] if len(trail) > depth else None for trail in trails]
    spellings = {label.casefold(): label for label in sorted(filter(None, labels), reverse=True)}
    return [
        Place(spellings[label.casefold()] if label else None, side)
        for label, side in zip(labels, sides, strict=True)
    ]
