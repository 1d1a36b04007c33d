"""Fills the report's template."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from whosthat.config.results import ReportSettings
from whosthat.report import charts
from whosthat.report.evidence import Evidence
from whosthat.report.gallery import Gallery
from whosthat.workspace.layout import Workspace


def render_report(workspace: Workspace, settings: ReportSettings) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["thousands"] = "{:,}".format
    evidence = Evidence(workspace)
    return environment.get_template("report.html").render(
        **vars(evidence),
        scores={(row.run, row.test): row for row in evidence.leaderboard.itertuples()},
        credits=evidence.files.groupby(["source", "style", "credit"]).size().items(),
        notes=settings.notes,
        gallery=Gallery(evidence, settings.examples),
        scores_chart=charts.scores_chart(evidence),
        curves_chart=charts.curves_chart(evidence),
        overlap_chart=charts.overlap_chart(evidence),
    )
