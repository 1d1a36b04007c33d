"""Duplicates, leaks and label conflicts in a folder of images. The folder is only read."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whosthat.audit.groups import find_copies
from whosthat.audit.signatures import Signature, signature_of
from whosthat.data.folders import Place, files_in, places_of, read_file
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.preprocess import picture_of
from whosthat.system import parallel_map, track


@dataclass(frozen=True)
class Member:
    path: str
    place: Place
    sha256: str
    thumbnail: bytes


@dataclass(frozen=True)
class Group:
    members: list[Member]

    @property
    def paths(self) -> list[str]:
        return [member.path for member in self.members]

    @property
    def is_exact(self) -> bool:
        return len({member.sha256 for member in self.members}) == 1

    @property
    def leaks(self) -> bool:
        return len({member.place.split for member in self.members} - {None}) > 1

    @property
    def has_two_labels(self) -> bool:
        return len({member.place.label for member in self.members} - {None}) > 1


@dataclass(frozen=True)
class Findings:
    images: int
    splits: list[str]
    groups: list[Group]
    unreadable: dict[str, str]

    @property
    def leaks(self) -> list[Group]:
        return [group for group in self.groups if group.leaks]

    @property
    def label_conflicts(self) -> list[Group]:
        return [group for group in self.groups if group.has_two_labels]

    def as_json(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "groups": [group.paths for group in self.groups],
            "leaks": [group.paths for group in self.leaks],
            "label_conflicts": [group.paths for group in self.label_conflicts],
            "unreadable": [{"path": path, "reason": why} for path, why in self.unreadable.items()],
        }


def _examined(path: Path) -> tuple[str, Signature] | str:
    try:
        content = read_file(path)
        return hashlib.sha256(content).hexdigest(), signature_of(picture_of(content))
    except UnreadableImage as error:
        return str(error)


def examine(folder: Path) -> Findings:
    if not (files := files_in(folder)):
        raise WhosthatError(f"{folder} holds no files.")
    outcomes = track(parallel_map(_examined, files.values()), len(files), "Reading images")
    members, signatures, unreadable = [], [], {}
    for path, place, outcome in zip(files, places_of(list(files)), outcomes, strict=True):
        if isinstance(outcome, str):
            unreadable[path] = outcome
        else:
            members.append(Member(path, place, outcome[0], outcome[1].thumbnail))
            signatures.append(outcome[1])
    groups = [Group([members[row] for row in rows]) for rows in find_copies(signatures) if rows[1:]]
    splits = sorted({member.place.split for member in members if member.place.split})
    return Findings(len(members), splits, groups, unreadable)
