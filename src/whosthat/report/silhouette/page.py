"""Fills the silhouette report's template."""

from pathlib import Path

from whosthat.config.results import ReportSettings
from whosthat.records.names import ALONE
from whosthat.report.common import charts
from whosthat.report.common.rendering import render
from whosthat.report.silhouette.charts import overlap_chart
from whosthat.report.silhouette.evidence import Evidence
from whosthat.report.silhouette.gallery import Gallery
from whosthat.workspace.layout import Workspace


def render_report(workspace: Workspace, settings: ReportSettings, vlm_section: str) -> str:
    evidence = Evidence(workspace)
    return render(
        Path(__file__).with_name("report.html"),
        **vars(evidence),
        credits=evidence.files.groupby(["source", "style", "credit"]).size().items(),
        vlm_section=vlm_section,
        alone=ALONE,
        notes=settings.notes,
        gallery=Gallery(evidence, settings.examples),
        scores_chart=charts.scores_chart(evidence),
        curves_chart=charts.curves_chart(evidence, evidence.selection["validate_on"]),
        overlap_chart=overlap_chart(evidence),
    )
