"""`whosthat audit`: examine a folder, write the page and the exclusions, and say what was found."""

import json
import re
import sys
import zlib
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from whosthat.audit.findings import Findings, Group, examine
from whosthat.config.data import BY_DEFAULT, LabelSettings
from whosthat.errors import WhosthatError, listed, printable
from whosthat.report.output import page_path, print_notes, write_page
from whosthat.report.page import embedded, render
from whosthat.storage import atomic_write

GROUPS_SHOWN, MEMBERS_SHOWN = 500, 12  # beyond these, a browser would choke; names still appear
NEED_A_BACKBONE = ("suspect_labels", "off_topic", "same_objects")
HEADER = "# From `whosthat audit` ({:08x}). A project takes this as its exclude.txt.\n"


def _inspect(findings: Findings) -> None:
    from whosthat.evaluation import inspection

    members, groups = findings.members, np.arange(len(findings.members))
    for rows in findings.copies:
        groups[rows] = rows[0]
    features = inspection.features_of([member.thumbnail for member in members])
    findings.similar_pairs += inspection.same_objects(features, groups)
    if isinstance(odd := inspection.off_topic(features, groups), str):
        findings.skipped_checks["off_topic"] = odd
    else:
        findings.quality = dict(
            sorted((dict.fromkeys(odd, "off-topic") | findings.quality).items())
        )
    facts = {"id": [m.path for m in members], "label": [m.place.label for m in members]}
    suspects = inspection.suspect_labels(features, pd.DataFrame(facts).assign(group=groups))
    if isinstance(suspects, str):
        findings.skipped_checks.setdefault("suspect_labels", suspects)
    else:
        findings.suspect_labels = suspects


def _backbone_checks(findings: Findings, wanted: bool) -> str | None:
    """Returns why they did not run."""
    if not wanted:
        return "--no-backbone was given"
    if not (find_spec("torch") and find_spec("timm")):
        return "it needs a backbone, which the `pipeline` extra brings"
    try:
        _inspect(findings)
    except WhosthatError as error:  # offline, say
        return str(error)
    return None


def _as_line(path: str) -> str:
    """So that exclude.txt reads it as this file, whatever it starts or ends with."""
    if not path.isprintable():
        return "".join(
            f"[{c}]" if c in "*?[" else c if c.isprintable() else "?" for c in f"./{path}"
        )
    return f'"./{path}"' if re.search(r'^[#\s"]|[\s"]$', path) else path


def exclusions(findings: Findings) -> str:
    """What needs a human eye is commented out."""
    keepers, lines = findings.keepers(), []
    for group in findings.groups:
        kept, why = keepers[group.paths[0]]
        lines.append(printable(f"# Copies of {kept.path}, which is kept: {why}"))
        lines += [_as_line(path) for path in group.paths if path != kept.path]
    flawed = [(issue, findings.members[row].path) for row, issue in findings.quality.items()]
    flawed += [(f"perhaps {each['suggested']}", each["path"]) for each in findings.suspect_labels]
    if flawed:
        lines.append("\n# Look at these first. To leave one out, remove the # before its path.")
    for issue, path in flawed:
        lines += [printable(f"## {issue}"), f"# {_as_line(path)}"]
    return "".join(f"{line}\n" for line in lines)


def _sealed(body: bytes) -> bytes:
    return HEADER.format(zlib.crc32(body)).encode() + body


def _write_exclusions(page: Path, text: str) -> Path:
    """Beside the page. Its first line has a checksum, so a list that was edited is not replaced."""
    numbers = ("" if number == 1 else f"-{number}" for number in count(1))
    for path in (page.with_name(f"{page.stem}-exclude{number}.txt") for number in numbers):
        old = path.read_bytes() if path.is_file() else b""
        if not path.exists() or old == _sealed(old.partition(b"\n")[2]):
            break
    with atomic_write(path) as (draft,):
        draft.write_bytes(_sealed(text.encode()))
    return path


def render_audit(findings: Findings, name: str, listing: Path) -> str:
    plain = [group for group in findings.groups if not (group.leaks or group.has_two_labels)]
    by_path = {member.path: Group([member]) for member in findings.members}
    flawed = {findings.members[row].path: issue for row, issue in findings.quality.items()}
    doubted = {each["path"]: f"perhaps {each['suggested']}" for each in findings.suspect_labels}
    sections = [  # each with the check that it needs, and a remark for each file
        ("Leaks between splits", "leaks", findings.leaks, None),
        ("One picture under two labels", "label_conflicts", findings.label_conflicts, None),
        ("Other exact copies", None, [group for group in plain if group.is_exact], None),
        ("Other near copies", None, [group for group in plain if not group.is_exact], None),
        ("Suspect labels", "suspect_labels", [by_path[path] for path in doubted], doubted),
        ("Blurry, blank or off-topic", None, [by_path[path] for path in flawed], flawed),
        ("Probably one object or scene", None, findings.similar, {}),
    ]
    return render(
        "audit.html",
        findings=findings,
        name=name,
        sections=sections,
        keepers=findings.keepers(),
        listing=listing.name,
        embedded=embedded,
        groups_shown=GROUPS_SHOWN,
        members_shown=MEMBERS_SHOWN,
    )


def _summary(findings: Findings) -> str:
    groups, skipped = findings.groups, findings.skipped_checks
    exact = sum(group.is_exact for group in groups)
    lines = [
        f"{len(findings.members):,} images in {len(findings.classes):,} classes, of which "
        f"{sum(len(group.members) for group in groups):,} have a copy.",
        f"Groups of exact duplicates: {exact:,}",
        f"Groups of near duplicates: {len(groups) - exact:,}",
        f"Sets that probably show one object or scene: {len(findings.similar):,}",
    ]
    checks = {
        "leaks": (
            f"Leaks between {' and '.join(findings.splits)}",
            ["  =  ".join(group.paths) for group in findings.leaks],
        ),
        "label_conflicts": (
            "Pictures under two labels",
            ["  =  ".join(group.paths) for group in findings.label_conflicts],
        ),
        "suspect_labels": (
            "Suspect labels",
            ["{path}: perhaps {suggested}".format(**each) for each in findings.suspect_labels],
        ),
    }
    lines += [
        line for check, part in checks.items() if check not in skipped for line in listed(*part)
    ]
    reasons = {
        "Poor quality": {findings.members[row].path: why for row, why in findings.quality.items()},
        "Unreadable files": findings.unreadable,
        "Read only in part": findings.partly_read,
        "Without a label": findings.unlabelled,
        "Checks that did not run": skipped,
    }
    for heading, found in reasons.items():
        if found or heading == "Unreadable files":
            lines += listed(heading, [f"{name}: {why}" for name, why in found.items()])
    return "\n".join(lines)


def audit(
    folder: Path,
    page: Path | None,
    as_json: bool,
    settings: LabelSettings = BY_DEFAULT,
    backbone: bool = True,
) -> bool:
    """Returns whether the folder is free of leaks."""
    page = page_path(folder, page, "Audit")
    findings = examine(folder, settings)
    if why := _backbone_checks(findings, backbone):
        findings.skipped_checks = dict.fromkeys(NEED_A_BACKBONE, why) | findings.skipped_checks
    print_notes(findings.notes)
    print(json.dumps(findings.as_json()) if as_json else _summary(findings), flush=True)
    listing = _write_exclusions(page, exclusions(findings))
    write_page(page, render_audit(findings, folder.resolve().name, listing))
    files = f"Pictures side by side: {page}\nFiles to leave out:    {listing}"
    print(files, file=sys.stderr if as_json else sys.stdout)
    return not findings.leaks
