"""`whosthat audit`: examine a folder, write the page, and say what was found."""

import json
import sys
from pathlib import Path

from whosthat.audit.findings import Findings, examine
from whosthat.config.data import BY_DEFAULT, LabelSettings
from whosthat.report.output import listed, page_path, print_notes, write_page
from whosthat.report.page import embedded, render

GROUPS_SHOWN, MEMBERS_SHOWN = 1000, 12  # beyond these, a browser would choke; names still appear


def render_audit(findings: Findings, name: str) -> str:
    plain = [group for group in findings.groups if not (group.leaks or group.has_two_labels)]
    sections = {
        "Leaks between splits": findings.leaks,
        "One picture under two labels": findings.label_conflicts,
        "Other exact duplicates": [group for group in plain if group.is_exact],
        "Other near duplicates": [group for group in plain if not group.is_exact],
    }
    return render(
        "audit.html",
        findings=findings,
        name=name,
        sections=sections,
        embedded=embedded,
        groups_shown=GROUPS_SHOWN,
        members_shown=MEMBERS_SHOWN,
    )


def _summary(findings: Findings) -> str:
    exact = sum(group.is_exact for group in findings.groups)
    leaks, conflicts = (
        ["  =  ".join(group.paths) for group in groups]
        for groups in (findings.leaks, findings.label_conflicts)
    )
    between = " and ".join(findings.splits) or "splits (there are no split folders)"
    lines = [
        f"{findings.images:,} images in {len(findings.classes):,} classes, of which "
        f"{sum(len(group.members) for group in findings.groups):,} have a copy.",
        f"Groups of exact duplicates: {exact:,}",
        f"Groups of near duplicates: {len(findings.groups) - exact:,}",
        *listed(f"Leaks between {between}", leaks),
        *listed("Pictures under two labels", conflicts),
        *listed("Unreadable files", [f"{n}: {why}" for n, why in findings.unreadable.items()]),
    ]
    if unlabelled := [f"{name}: {why}" for name, why in findings.unlabelled.items()]:
        lines += listed("Without a label", unlabelled)
    return "\n".join(lines)


def audit(
    folder: Path, page: Path | None, as_json: bool, settings: LabelSettings = BY_DEFAULT
) -> bool:
    """Returns whether the folder is free of leaks."""
    page = page_path(folder, page, "Audit")
    findings = examine(folder, settings)
    print_notes(findings.notes)
    print(json.dumps(findings.as_json()) if as_json else _summary(findings), flush=True)
    write_page(page, render_audit(findings, folder.resolve().name))
    print(f"Pictures side by side: {page}", file=sys.stderr if as_json else sys.stdout)
    return not findings.leaks
