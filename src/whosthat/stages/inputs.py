"""In a project made by `whosthat init`: digests of what lies outside the project.

The stages depend on these, so an upgrade reruns what it changes and no file names a path.
DVC could hash the images itself, but it does not look into linked folders.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from whosthat.config.colour import RAW
from whosthat.config.stages import CODE, PACKAGE, body_of, for_sections, read_stages
from whosthat.data.folders import files_in
from whosthat.records.files import digest_of, sha256_of
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourOnlyParams, Params


def _images_digest(folder: Path) -> str:
    facts = {name: path.stat() for name, path in files_in(folder).items() if path.exists()}
    return digest_of({name: [file.st_size, file.st_mtime_ns] for name, file in facts.items()})


def _code_digest(dependencies: list[str]) -> str:
    paths = [PACKAGE / name.removeprefix(CODE) for name in dependencies if name.startswith(CODE)]
    files = [f for path in paths for f in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    return digest_of([sha256_of(file) for file in files if file.is_file()])


def run(workspace: Workspace, params: Params | ColourOnlyParams) -> None:
    with publishing(workspace.root / "inputs") as (folder,):
        folder.mkdir()
        if params.colour and (images := params.colour.pictures.images) != RAW:
            (folder / "images.txt").write_text(_images_digest(workspace.root / images) + "\n")
        sections = [section for section, value in params if value]
        for name, stage in for_sections(read_stages(), sections)["stages"].items():
            (folder / f"{name}.txt").write_text(_code_digest(body_of(stage)["deps"]) + "\n")
