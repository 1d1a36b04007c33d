"""What the commands that examine a user's folder share: where their page and their notes go."""

import re
import sys
import tempfile
from pathlib import Path

from whosthat.errors import WhosthatError, printable
from whosthat.storage import atomic_write


def _is_own_page(path: Path, kind: str) -> bool:
    if not path.is_file():
        return False
    start = rf'(?s)\s*<!doctype html>.*href="data:,">\s*<title>{kind} of .*<style>body'
    with path.open("rb") as stream:
        return re.match(start.encode(), stream.read(2048)) is not None


def page_path(folder: Path, wanted: Path | None, kind: str) -> Path:
    """Never inside the folder, nor over any file but an earlier page whose title is `KIND of …`."""
    default = f"whosthat-{kind.lower()}.html"
    page = (wanted or Path(default)).resolve()
    if page.is_dir():
        raise WhosthatError(f"--page {page} is a folder. Name a file.")
    if not page.is_relative_to(folder.resolve()):
        if page.exists() and not _is_own_page(page, kind):
            raise WhosthatError(
                f"{page} exists, and is no {kind.lower()}'s page. Name another with --page."
            )
        return page
    if wanted:
        raise WhosthatError(f"--page lies inside {folder}, which the {kind.lower()} never changes.")
    return Path(tempfile.mkdtemp(prefix="whosthat-")) / default


def write_page(page: Path, html: str) -> None:
    with atomic_write(page) as (draft,):
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")


def print_notes(notes: list[str]) -> None:
    sys.stderr.writelines(f"{printable(note)}\n" for note in notes)
