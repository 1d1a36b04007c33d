"""Fills the colour report's template."""

from pathlib import Path

from whosthat.config.results import ReportSettings
from whosthat.report.colour.charts import calibration_chart, confusion_chart
from whosthat.report.colour.evidence import Evidence
from whosthat.report.common import charts
from whosthat.report.common.rendering import render
from whosthat.workspace.layout import Workspace


def render_report(workspace: Workspace, settings: ReportSettings) -> str:
    evidence = Evidence(workspace)
    sets = {name for record in evidence.records.values() for name in record.validation}
    mistakes = evidence.winners(evidence.confusions).query("label != guess")
    credits = evidence.dataset.pictures.manifest["credit"]
    return render(
        Path(__file__).with_name("report.html"),
        **vars(evidence),
        folder=workspace.results,
        notes=settings.notes,
        credits=credits[credits != ""].value_counts().to_dict(),
        by_class=evidence.winners(evidence.classes).sort_values("f1", kind="stable"),
        pairs=mistakes.sort_values("images", ascending=False, kind="stable").head(10),
        worst=evidence.worst_mistakes(settings.examples),
        scores_chart=charts.scores_chart(evidence),
        curves_chart=charts.curves_chart(evidence, sorted(sets, reverse=True)),
        confusion_chart=confusion_chart(evidence),
        calibration_chart=calibration_chart(evidence),
    )
