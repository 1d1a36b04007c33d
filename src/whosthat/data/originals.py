"""A user's files under DVC: taking in a version of their folder, and writing one back out.

`.fingerprints/images` is in Git, and names the version that is checked out by its content. The
folder is taken in only while that is the version last taken from it, so an old commit, or a
colleague's newer one, is never mixed with it.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from whosthat.config.data import PictureSettings
from whosthat.config.params import ColourParams
from whosthat.data.folders import Unreachable, may_be_image, read_file
from whosthat.data.labels import OUTSIDE, files_with_table
from whosthat.data.shards import ItemOrHash, Shards, sound_shards, update_shards
from whosthat.data.tables import SUFFIXES
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage, require_image
from whosthat.storage import INDEX, atomic_write, digest_of, own_document, write_document
from whosthat.system import track
from whosthat.workspace import Workspace

VERSION = "images"  # the fingerprint's name
TICK_NS = 2 * 10**9  # of the coarsest clock that a file system keeps


@dataclass(frozen=True)
class Scan:
    files: dict[str, Path]
    hashes: dict[str, str]
    skipped: dict[str, str]  # the reason, for what is not stored
    unreachable: set[str]  # those of them that may well be images

    @cached_property
    def version(self) -> str:
        return digest_of([self.hashes, self.skipped])


def _content(name: str, path: Path) -> bytes:
    """Only images and tables are stored: a remote is shared, and other files may be private."""
    content = read_file(path)
    is_table = name.lower().endswith(SUFFIXES) or name.startswith(OUTSIDE)
    if not content or not (is_table or may_be_image(name)):
        require_image(content)
    return content


class Folder:
    """The user's folder, and what this clone remembers of it."""

    def __init__(self, workspace: Workspace, settings: PictureSettings) -> None:
        self._workspace, self._settings = workspace, settings
        # A temporary experiment runs elsewhere, where a relative path leads nowhere.
        self._home = workspace.repository / workspace.root.relative_to(workspace.checkout)
        self.path = self._home / settings.images
        self._memory_file = workspace.state / "folders" / f"{workspace.pipeline}.json"
        self._memory = own_document(self._memory_file, "folder")
        self._known: dict[str, list[str]] = self._memory.get("files", {})

    @property
    def checked_out(self) -> str | None:
        path = self._workspace.fingerprint(VERSION)
        return path.read_text(encoding="utf-8").strip() if path.exists() else None

    @property
    def last_taken(self) -> str | None:
        return self._memory.get("taken")

    def _hash(self, name: str, path: Path) -> str:
        """A file's size and time can be forged, as `cp -p` does, but not the time of its change."""
        facts = path.stat() if os.path.exists(path) else None  # noqa: PTH110 - it never raises
        stamp = facts and f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {facts.st_ino}"
        if not ((known := self._known.pop(name, None)) and known[0] == stamp):
            try:
                known = [str(stamp), hashlib.sha256(_content(name, path)).hexdigest()]
            except Unreachable:
                raise
            except UnreadableImage as error:  # remembered too, since a video takes long to read
                known = [str(stamp), "", str(error)]
        if facts and facts.st_ctime_ns < time.time_ns() - TICK_NS:  # else it may change unseen
            self._known[name] = known
        if not known[1]:
            raise UnreadableImage(known[2])
        return known[1]

    def scan(self) -> Scan | None:
        """None if it is missing or empty, as a disk that is not mounted is."""
        table = self._home / self._settings.labels if self._settings.labels else None
        if not (self.path.is_dir() and any(self.path.glob("[!.]*"))):
            return None
        hashes, skipped, unreachable = {}, dict[str, str](), set()
        files = files_with_table(self.path, table, skipped)
        for name, path in track(files.items(), len(files), "Checking the images"):
            try:
                hashes[name] = self._hash(name, path)
            except UnreadableImage as error:
                skipped[name] = str(error)
                unreachable |= {name} if isinstance(error, Unreachable) else set()
        return Scan(files, hashes, skipped, unreachable)

    def _refuse_unreachable(self, scan: Scan) -> None:
        """A link to a disk that is not mounted, or a lost permission, is no deletion."""
        stored = self._workspace.colour(False).data("originals")
        if scan.unreachable and (stored / INDEX).exists():
            for path in map(PurePosixPath, Shards(stored, verify_shards=False).manifest["id"]):
                for name in scan.unreachable.intersection(map(str, [path, *path.parents])):
                    raise WhosthatError(
                        f"{self.path / name} held images, but {scan.skipped[name]}. "
                        "Make it readable, or delete it."
                    )

    def take(self, scan: Scan) -> None:
        """Make it the version that is checked out. The stage `colour-originals` then stores it."""
        if scan.version != self.checked_out:
            self._refuse_unreachable(scan)
        if not self._workspace.is_temporary:
            files = {name: self._known[name] for name in scan.files if name in self._known}
            with atomic_write(self._memory_file) as (draft,):
                write_document(draft, "folder", {"taken": scan.version, "files": files})
        if scan.version != self.checked_out:
            with atomic_write(self._workspace.fingerprint(VERSION)) as (draft,):
                draft.write_text(f"{scan.version}\n", encoding="utf-8")

    def require_scan(self) -> Scan:
        if not (scan := self.scan()):
            raise WhosthatError(
                f"{self._settings.images} is missing or empty. `colour.pictures.images` in "
                "params.yaml says where the images are."
            )
        return scan


def follow_folder(workspace: Workspace, settings: PictureSettings) -> None:
    """Before each `dvc repro`: take in the folder's changes, if that cannot mix two versions."""
    folder = Folder(workspace, settings)
    if folder.checked_out is None:
        folder.take(folder.require_scan())
    elif workspace.is_temporary:
        return
    elif not (scan := folder.scan()):
        print(f"{settings.images} is not here, so the images are those that DVC holds.")
    elif folder.checked_out in (folder.last_taken, scan.version):
        folder.take(scan)
    else:
        print(
            f"{settings.images} differs from the images that are checked out, and those were not "
            "the last to be taken from it. They stay. To replace them with the folder's, run "
            "`whosthat import-images`."
        )


def _items(scan: Scan, stored: set[str]) -> Iterator[ItemOrHash]:
    for name, sha256 in scan.hashes.items():
        try:
            content = sha256 if sha256 in stored else read_file(scan.files[name])
        except UnreadableImage:
            content = b""
        if isinstance(content, bytes) and hashlib.sha256(content).hexdigest() != sha256:
            raise WhosthatError(f"{name} was changed or moved during the run. Run it again.")
        yield {"id": name}, content


def store_originals(workspace: Workspace, params: ColourParams) -> None:
    folder, target = Folder(workspace, params.pictures), workspace.data("originals")
    earlier, wanted = sound_shards(target), folder.checked_out
    if earlier and earlier.facts["images"] == wanted:
        return
    if (scan := folder.scan()) and scan.version == wanted:
        items = _items(scan, set(earlier.manifest["sha256"] if earlier else ()))
        with atomic_write(target) as (draft,):
            update_shards(draft, earlier, items, images=wanted, skipped=scan.skipped)
    elif scan and folder.last_taken == wanted:
        raise WhosthatError(f"{params.pictures.images} changed during the run. Run it again.")
    else:
        raise WhosthatError(
            "the images of this version are not in data/. Run `dvc pull`, or `dvc checkout` if "
            "they are in your cache. To take the folder's instead, run `whosthat import-images`."
        )


def write_originals(store: Shards, target: Path) -> None:
    """A table that lay outside the folder is put into it."""
    names = set(store.manifest["id"])
    with atomic_write(target) as (draft,):
        for name, content in zip(store.manifest["id"], store, strict=True):
            if (plain := name.removeprefix(f"{OUTSIDE}/")) not in names:
                name = plain
            if not (path := draft / name).resolve().is_relative_to(draft.resolve()):
                raise WhosthatError(f"the stored name {name!a} leads out of the folder.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
