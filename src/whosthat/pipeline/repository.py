"""The DVC repository: finding it and its pipelines, calling DVC in them, and its remote."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from whosthat.errors import WhosthatError
from whosthat.workspace import Workspace

REMOTE = "storage"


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
    return [default, *(s for s in studies(default).values() if s.definition.exists())]


def ensure_git(root: Path) -> None:
    """DVC refuses to run outside a Git repository, and a zip download is not one."""
    from dulwich.repo import Repo  # comes with DVC, and needs no `git` command

    if not (root / ".git").exists():
        Repo.init(root).close()
        print(f"DVC needs a Git repository, so {os.path.relpath(root)}/ now has an empty one.")


def stages_of(workspace: Workspace) -> list[Any]:
    """As DVC reads them, each with its outputs' hashes from the lock."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    ensure_git(workspace.checkout)
    try:
        with Repo(str(workspace.root)) as repo:
            return list(repo.stage.collect(str(workspace.definition)))
    except DvcException as error:
        raise WhosthatError(f"DVC cannot read this pipeline: {error}") from error


def tool_environment() -> dict[str, str]:
    """Stages call `python`, which must be ours even if the environment is not active."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {**os.environ, "PATH": path}


def dvc(folder: Path, *arguments: str) -> None:
    """A failure ends the command: DVC has said why."""
    from dvc.cli import main

    os.environ.update(tool_environment())
    with chdir(folder):
        if status := main(list(arguments)):
            sys.exit(status)


def _refuse_credentials(address: str) -> None:
    parts = urlsplit(address)
    # A secret may hold a slash, which hides it from `parts.password`. A bare SSH user is no secret.
    ssh_user = parts.scheme == "ssh" and parts.username and not parts.password
    if parts.scheme and (parts.query or ("@" in address and not ssh_user)):
        raise WhosthatError(
            "that address holds credentials, and .dvc/config goes into Git. Leave them out; set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use `dvc remote modify --local`."
        )


def set_remote(root: Path, url: str, endpoint: str | None) -> None:
    for address in (url, endpoint or ""):
        _refuse_credentials(address)
    if endpoint and urlsplit(url).scheme != "s3":
        raise WhosthatError("--endpoint goes with an s3:// address.")
    if not urlsplit(url).scheme:
        url = str(Path(url).expanduser().resolve())  # a clone elsewhere must find the same folder
    dvc(root, "remote", "add", "--quiet", "--default", "--force", "--", REMOTE, url)
    dvc(root, "remote", "modify", REMOTE, "verify", "true")  # check hashes after each download
    if endpoint:
        dvc(root, "remote", "modify", REMOTE, "endpointurl", endpoint)
