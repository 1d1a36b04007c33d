"""Duplicates, leaks and label conflicts in a folder of images. The folder is only read."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whosthat.audit.groups import find_copies
from whosthat.audit.signatures import Signature, signature_of
from whosthat.config.data import LabelSettings
from whosthat.data.folders import Place, read_file
from whosthat.data.labels import NO_FOLDER, labelled_folder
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
    classes: list[str]
    splits: list[str]
    groups: list[Group]
    subject_leaks: list[Group]  # the user's own groups that are in several splits
    unreadable: dict[str, str]
    unlabelled: dict[str, str]
    notes: list[str]

    @property
    def leaks(self) -> list[Group]:
        return [group for group in self.groups if group.leaks] + self.subject_leaks

    @property
    def label_conflicts(self) -> list[Group]:
        return [group for group in self.groups if group.has_two_labels]

    def as_json(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "classes": self.classes,
            "groups": [group.paths for group in self.groups],
            "leaks": [group.paths for group in self.leaks],
            "label_conflicts": [group.paths for group in self.label_conflicts],
            "unreadable": [{"path": path, "reason": why} for path, why in self.unreadable.items()],
            "unlabelled": [{"path": path, "reason": why} for path, why in self.unlabelled.items()],
        }


def _examined(path: Path) -> tuple[str, Signature] | str:
    try:
        content = read_file(path)
        return hashlib.sha256(content).hexdigest(), signature_of(picture_of(content))
    except UnreadableImage as error:
        return str(error)


def examine(folder: Path, settings: LabelSettings) -> Findings:
    files, labels = labelled_folder(folder, settings)
    if not files:
        raise WhosthatError(f"{folder} holds no files.")
    outcomes = track(parallel_map(_examined, files.values()), len(files), "Reading images")
    members, signatures, unreadable = [], [], {}
    for (path, place), outcome in zip(labels.places.items(), outcomes, strict=True):
        if isinstance(outcome, str):
            unreadable[path] = outcome
        else:
            members.append(Member(path, place, outcome[0], outcome[1].thumbnail))
            signatures.append(outcome[1])
    groups = [Group([members[row] for row in rows]) for rows in find_copies(signatures) if rows[1:]]
    splits = sorted({member.place.split for member in members if member.place.split})
    subjects = defaultdict(list)
    for member in (member for member in members if member.place.subject):
        subjects[member.place.subject].append(member)
    return Findings(
        images=len(members),
        classes=sorted({member.place.label for member in members if member.place.label}),
        splits=splits,
        groups=groups,
        subject_leaks=[group for group in map(Group, subjects.values()) if group.leaks],
        unreadable=unreadable,
        unlabelled={  # a folder without any labels is audited for its copies alone
            path: why
            for path, why in labels.unlabelled.items()
            if path not in unreadable and (labels.classes or why != NO_FOLDER)
        },
        notes=labels.notes,
    )
