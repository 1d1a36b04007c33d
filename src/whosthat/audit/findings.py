"""What is wrong with a folder of images: copies, leaks, labels and quality. It is only read."""

import hashlib
import io
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from whosthat.audit.clusters import Clusters, Pair
from whosthat.audit.groups import Relations, find_copies, identical
from whosthat.audit.quality import quality_issues, sharpness_of
from whosthat.audit.signatures import Signature, signature_of
from whosthat.config.data import LabelSettings
from whosthat.data.folders import Place, is_sidecar, read_file
from whosthat.data.labels import NO_FOLDER, labelled_folder
from whosthat.errors import WhosthatError, listed
from whosthat.imaging.decode import UnreadableImage, origin_of
from whosthat.imaging.preprocess import picture_of
from whosthat.system import parallel_map, track

TINY = 64  # pixels
SPLIT_RANKS = {"train": 0, None: 1, "validation": 2, "test": 3}


@dataclass(frozen=True)
class Member:
    path: str
    place: Place
    sha256: str
    thumbnail: bytes
    size: tuple[int, int]  # of the file's own picture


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


@dataclass
class Findings:
    members: list[Member]
    copies: list[list[int]]
    similar_pairs: list[Pair]
    quality: dict[int, str]  # the issue, by member
    unreadable: dict[str, str]
    unlabelled: dict[str, str]
    partly_read: dict[str, str]
    notes: list[str]
    skipped_checks: dict[str, str] = field(default_factory=dict)  # the reason, by check
    suspect_labels: list[dict[str, Any]] = field(default_factory=list)

    def _group(self, rows: list[int]) -> Group:
        return Group([self.members[row] for row in rows])

    @property
    def classes(self) -> list[str]:
        return sorted({member.place.label for member in self.members if member.place.label})

    @property
    def splits(self) -> list[str]:
        return sorted({member.place.split for member in self.members if member.place.split})

    @property
    def groups(self) -> list[Group]:
        return list(map(self._group, self.copies))

    @property
    def similar(self) -> list[Group]:
        return list(map(self._group, Clusters(self.similar_pairs).joined()))

    @property
    def subject_leaks(self) -> list[Group]:
        """The user's own groups that are in several splits."""
        subjects = defaultdict(list)
        for member in (member for member in self.members if member.place.subject):
            subjects[member.place.subject].append(member)
        return [group for group in map(Group, subjects.values()) if group.leaks]

    @property
    def leaks(self) -> list[Group]:
        return [group for group in self.groups if group.leaks] + self.subject_leaks

    @property
    def label_conflicts(self) -> list[Group]:
        return [group for group in self.groups if group.has_two_labels]

    def keepers(self) -> dict[str, tuple[Member, str]]:
        """For each copy, the one of its group to keep, and why."""
        doubted = {entry["path"] for entry in self.suspect_labels}
        flawed = {self.members[row].path for row in self.quality}
        criteria = {
            "it has a label": lambda m: not m.place.label,
            "the test must not repeat it": lambda m: SPLIT_RANKS[m.place.split],
            "its label is not in doubt": lambda m: m.path in doubted,
            "it is sharper": lambda m: m.path in flawed,
            "it is the largest": lambda m: -m.size[0] * m.size[1],
            "it has the shortest name": lambda m: (len(m.path), m.path),
        }
        found: dict[str, tuple[Member, str]] = {}
        for group in self.groups:
            left, reason = group.members, ""
            for why, rank in criteria.items():
                best = min(map(rank, left))
                if len(kept := [member for member in left if rank(member) == best]) < len(left):
                    left, reason = kept, reason or why
            found |= dict.fromkeys(group.paths, (left[0], reason))
        return found

    def as_json(self) -> dict[str, Any]:
        def reasons(found: dict[str, str], key: str = "path") -> list[dict[str, str]]:
            return [{key: name, "reason": why} for name, why in found.items()]

        kinds = "groups", "leaks", "label_conflicts", "similar"
        return {
            "images": len(self.members),
            "classes": self.classes,
            **{kind: [group.paths for group in getattr(self, kind)] for kind in kinds},
            "suspect_labels": self.suspect_labels,
            "quality": [
                {"path": self.members[row].path, "issue": issue}
                for row, issue in self.quality.items()
            ],
            "unreadable": reasons(self.unreadable),
            "partly_read": reasons(self.partly_read),
            "unlabelled": reasons(self.unlabelled),
            "skipped_checks": reasons(self.skipped_checks, "check"),
        }


def thumbnail_of(picture: Image.Image, signature: Signature) -> bytes:
    """A tiny picture is kept as it is: JPEG's blocks, enlarged, would mislead the backbone."""
    if max(picture.size) > TINY:
        return signature.thumbnail
    picture.save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    return file.getvalue()


def _examined(
    file: tuple[str, Place, Path],
) -> tuple[Member, Signature, float | None, str | None] | str:
    name, place, path = file
    try:
        picture = picture_of(content := read_file(path))
    except UnreadableImage as error:
        return str(error)
    signature, origin = signature_of(picture), origin_of(picture)
    sha256 = hashlib.sha256(content).hexdigest()
    member = Member(name, place, sha256, thumbnail_of(picture, signature), origin.size)
    return member, signature, sharpness_of(picture), origin.note


def examine(folder: Path, settings: LabelSettings) -> Findings:
    """The checks that need no backbone."""
    paths, labels = labelled_folder(folder, settings)
    files = [(n, place, paths[n]) for n, place in labels.places.items() if not is_sidecar(paths[n])]
    outcomes = track(parallel_map(_examined, files), len(files), "Reading images")
    examined = dict(zip((name for name, *_ in files), outcomes, strict=True))
    unreadable = {name: why for name, why in examined.items() if isinstance(why, str)}
    if not (read := [each for each in examined.values() if not isinstance(each, str)]):
        reasons = listed("Unreadable files", [f"{name}: {why}" for name, why in unreadable.items()])
        raise WhosthatError("\n".join([f"{folder} holds no readable image.", *reasons]))
    members, signatures, sharpness, notes = map(list, zip(*read, strict=True))
    exact = Relations(identical(each.pixel_hash for each in signatures).joined(), [])
    findings = Findings(
        members,
        *(exact if settings.copies == "exact" else find_copies(signatures)),
        quality_issues(sharpness),
        unreadable,
        unlabelled={  # a folder without any labels is audited for its copies alone
            name: why
            for name, why in labels.unlabelled.items()
            if name not in unreadable and (name in examined or name not in paths)
            if labels.classes or why != NO_FOLDER
        },
        partly_read={m.path: note for m, note in zip(members, notes, strict=True) if note},
        notes=labels.notes,
    )
    if settings.copies == "exact":
        findings.skipped_checks["near_copies"] = "only exact copies were asked for"
    if len(findings.splits) < 2:
        findings.skipped_checks["leaks"] = "there are no train, val and test splits"
    if len(findings.classes) < 2:
        why = "no class folders or table of labels give two classes"
        findings.skipped_checks |= dict.fromkeys(["label_conflicts", "suspect_labels"], why)
    return findings
