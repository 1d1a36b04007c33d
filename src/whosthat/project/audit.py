"""`whosthat audit`: examine a folder, write the page, and say what was found."""

import json
import sys
import tempfile
from pathlib import Path

from whosthat.duplicates.findings import Findings, examine
from whosthat.errors import WhosthatError, printable
from whosthat.report.audit.page import render_audit
from whosthat.workspace.publishing import publishing

PAGE, LINES_SHOWN = "whosthat-audit.html", 10


def _page_path(folder: Path, wanted: Path | None) -> Path:
    page = (wanted or Path(PAGE)).resolve()
    if page.is_dir():
        raise WhosthatError(f"--page {page} is a folder. Name a file.")
    if not page.is_relative_to(folder.resolve()):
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
    with publishing(page) as (draft,):
        html = render_audit(findings, folder.resolve().name)
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
    print(f"Pictures side by side: {page}", file=sys.stderr if as_json else sys.stdout)
    return not findings.leaks
