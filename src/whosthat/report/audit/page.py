"""Fills the audit's template."""

from pathlib import Path

from whosthat.duplicates.findings import Findings
from whosthat.report.common.rendering import embedded, render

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
        Path(__file__).with_name("audit.html"),
        findings=findings,
        name=name,
        sections=sections,
        embedded=embedded,
        groups_shown=GROUPS_SHOWN,
        members_shown=MEMBERS_SHOWN,
    )
