"""Finding the repository and its pipelines, and calling DVC in them."""

import os
import subprocess
import sys
from pathlib import Path

from whosthat.errors import WhosthatError
from whosthat.workspace.layout import Workspace


def default_pipeline() -> Workspace:
    root = Workspace(Path.cwd()).checkout
    if not (root / ".dvc").is_dir() or not (root / "params.yaml").is_file():
        raise WhosthatError(
            "this is not a whosthat repository. Change to the folder of your clone."
        )
    return Workspace(root)


def studies(default: Workspace) -> dict[str, Workspace]:
    folders = [file.parent for file in sorted(default.root.glob("pipelines/*/params.yaml"))]
    return {folder.name: Workspace(folder) for folder in folders}


def pipelines_in_use(default: Workspace) -> list[Workspace]:
    return [default, *(s for s in studies(default).values() if (s.root / "dvc.yaml").exists())]


def ensure_git(root: Path) -> None:
    """DVC refuses to run outside a Git repository, and a zip download is not one."""
    from dulwich.repo import Repo  # comes with DVC, and needs no `git` command

    if not (root / ".git").exists():
        Repo.init(root).close()
        print(f"DVC needs a Git repository, so {os.path.relpath(root)}/ now has an empty one.")


def tool_environment() -> dict[str, str]:
    """Stages call `python`, which must be ours even if the environment is not active."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {**os.environ, "PATH": path}


def dvc(folder: Path, *arguments: str) -> None:
    """A failure ends the command: DVC has said why."""
    command = [sys.executable, "-m", "dvc", *arguments]
    if status := subprocess.run(command, cwd=folder, env=tool_environment()).returncode:
        sys.exit(status)
