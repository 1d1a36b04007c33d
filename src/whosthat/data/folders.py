"""The files in a user's folder that may be images."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage

FILE_LIMIT = 2**30
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"}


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


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """What a user names: each file as it is, and the files in each folder."""
    for path in paths:
        if not path.is_dir():
            yield path
        elif files := files_in(path):
            yield from files.values()
        else:
            yield path  # to be refused with a reason, like a bad file


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise UnreadableImage(f"it is larger than {FILE_LIMIT // 2**30} GiB")
        if path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            raise UnreadableImage("it is a folder without files")
        if not (path.is_file() or path.is_dir()):
            raise UnreadableImage("it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(f"it cannot be opened: {error.strerror}") from error
