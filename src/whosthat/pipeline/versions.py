"""A project's files at any commit, and the commands that move its images in and out."""

import tempfile
from pathlib import Path

from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException

from whosthat.config.params import load_params
from whosthat.data.originals import Folder, write_originals
from whosthat.data.shards import Shards
from whosthat.errors import WhosthatError
from whosthat.workspace import Workspace

ORIGINALS = "data/colour/originals"


class Version:
    """It reads from Git, from DVC's cache and from the remote, and checks nothing out."""

    def __init__(self, workspace: Workspace, revision: str | None) -> None:
        """Without a `revision`, it is the working folder."""
        self.name, self._root = revision or "the working folder", workspace.root
        try:
            self._files = revision and DVCFileSystem(str(workspace.root), rev=revision)
            if self._files:
                self._files.info("/")  # it looks for the commit only now
        except DvcException as error:
            raise WhosthatError(f"cannot read `{revision}`: {error}") from error

    def has(self, path: str) -> bool:
        return self._files.exists(path) if self._files else (self._root / path).exists()

    def local(self, path: str, scratch: Path) -> Path:
        """The file or folder itself, or a copy in `scratch`."""
        absent = WhosthatError(
            f"{path} of {self.name} is neither here nor on the remote. Run `dvc pull`; "
            "whoever made that version may have to `dvc push` first."
        )
        if not self._files:
            if not self.has(path):
                raise absent
            return self._root / path
        copy = Path(tempfile.mkdtemp(dir=scratch), Path(path).name)
        try:
            self._files.get(path, str(copy), recursive=True)
        except (DvcException, FileNotFoundError) as error:
            raise absent from error
        return copy


def import_images(workspace: Workspace) -> int:
    params = load_params(workspace.params)
    if not (params.colour and params.image_folder):
        raise WhosthatError("this pipeline reads no folder of yours; see `whosthat init --images`.")
    folder = Folder(workspace, params.colour.pictures)
    folder.take(scan := folder.require_scan())
    return len(scan.hashes)


def export_images(workspace: Workspace, target: Path, revision: str | None) -> int:
    if (target := target.expanduser().resolve()).exists():
        raise WhosthatError(f"{target} exists. Name a new folder.")
    if not (version := Version(workspace, revision)).has(".fingerprints/images"):
        raise WhosthatError(f"{version.name} has no original images under DVC.")
    workspace.state.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workspace.state) as scratch:  # /tmp may be small
        store = Shards(version.local(ORIGINALS, Path(scratch)))
        wanted = version.local(".fingerprints/images", Path(scratch)).read_text("utf-8").strip()
        if store.facts["images"] != wanted:
            raise WhosthatError(
                f"{ORIGINALS} of {version.name} holds another version than .fingerprints/images "
                "names. Run `dvc checkout` after a `git checkout`, and else `dvc repro`."
            )
        write_originals(store, target)
    return len(store)
