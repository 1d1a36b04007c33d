"""In a project made by `whosthat init`: a digest of the installed code that each stage uses.

The stages depend on these, so an upgrade reruns what it changes and no file names a path.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.config.stages import CODE, PACKAGE, body_of, for_sections, read_stages
from whosthat.records.files import digest_of, sha256_of
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourOnlyParams


def _digest(dependencies: list[str]) -> str:
    paths = [PACKAGE / name.removeprefix(CODE) for name in dependencies if name.startswith(CODE)]
    files = [f for path in paths for f in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    return digest_of([sha256_of(file) for file in files if file.is_file()])


def run(workspace: Workspace, params: ColourOnlyParams) -> None:
    with publishing(workspace.root / "code") as (folder,):
        folder.mkdir()
        for name, stage in for_sections(read_stages(), ["colour"])["stages"].items():
            (folder / f"{name}.txt").write_text(_digest(body_of(stage)["deps"]) + "\n")
