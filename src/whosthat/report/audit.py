"""`whosthat audit`: examine a folder, write the page, and say what was found."""

import json
import re
import sys
import tempfile
from pathlib import Path

from whosthat.audit.findings import Findings, examine
from whosthat.errors import WhosthatError, printable
from whosthat.report.page import embedded, render
from whosthat.storage import atomic_write

GROUPS_SHOWN, MEMBERS_SHOWN = 1000, 12  # beyond these, a browser would choke; names still appear
PAGE, LINES_SHOWN = "whosthat-audit.html", 10
OWN_START = re.compile(rb'(?s)\s*<!doctype html>.*href="data:,">\s*<title>Audit of .*<style>body')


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


def _is_audit_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return OWN_START.match(stream.read(1024)) is not None


def _page_path(folder: Path, wanted: Path | None) -> Path:
    page = (wanted or Path(PAGE)).resolve()
    if page.is_dir():
        raise WhosthatError(f"--page {page} is a folder. Name a file.")
    if not page.is_relative_to(folder.resolve()):
        if page.exists() and not _is_audit_page(page):
            raise WhosthatError(f"{page} exists, and is no audit's page. Name another with --page.")
        return page
    if wanted:
        raise WhosthatError(f"--page lies inside {folder}, which the audit never changes.")
    return Path(tempfile.mkdtemp(prefix="whosthat-")) / PAGE


def _listed(heading: str, lines: list[str]) -> list[str]:
    shown = [printable(line) for line in lines[:LINES_SHOWN]]
    more = [f"and {len(lines) - LINES_SHOWN:,} more"] if lines[LINES_SHOWN:] else []
    return [f"{heading}: {len(lines):,}", *(f"  {line}" for line in shown + more)]


def _summary(findings: Findings) -> str:
    exact = sum(group.is_exact for group in findings.groups)
    leaks, conflicts = (
        ["  =  ".join(group.paths) for group in groups]
        for groups in (findings.leaks, findings.label_conflicts)
    )
    between = " and ".join(findings.splits) or "splits (there are no split folders)"
    lines = [
        f"{findings.images:,} images, of which "
        f"{sum(len(group.members) for group in findings.groups):,} have a copy.",
        f"Groups of exact duplicates: {exact:,}",
        f"Groups of near duplicates: {len(findings.groups) - exact:,}",
        *_listed(f"Leaks between {between}", leaks),
        *_listed("Pictures under two labels", conflicts),
        *_listed("Unreadable files", [f"{n}: {why}" for n, why in findings.unreadable.items()]),
    ]
    return "\n".join(lines)


def audit(folder: Path, page: Path | None, as_json: bool) -> bool:
    """Returns whether the folder is free of leaks."""
    page = _page_path(folder, page)
    findings = examine(folder)
    print(json.dumps(findings.as_json()) if as_json else _summary(findings), flush=True)
    with atomic_write(page) as (draft,):
        html = render_audit(findings, folder.resolve().name)
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
    print(f"Pictures side by side: {page}", file=sys.stderr if as_json else sys.stdout)
    return not findings.leaks
