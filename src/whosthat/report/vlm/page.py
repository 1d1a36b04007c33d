"""Fills the section's template."""

from pathlib import Path

from whosthat.config.vlm import GallerySettings
from whosthat.report.common.rendering import render
from whosthat.report.vlm import charts
from whosthat.report.vlm.evidence import Evidence, as_image
from whosthat.workspace.layout import Workspace


def render_section(
    workspace: Workspace, gallery: GallerySettings, own: list[str], reported: int
) -> str:
    evidence = Evidence(workspace, gallery, own)
    last = evidence.vectors.layers[-1]
    layers = sorted({1, evidence.layer, last * 3 // 4, last})  # the study shows 1 and 24 of 32
    return render(
        Path(__file__).with_name("section.html"),
        **vars(evidence),
        styles=gallery,
        reported=reported,
        picture=evidence.picture,
        resembling=evidence.resembling,
        as_image=as_image,
        naming_chart=charts.naming_chart(evidence),
        retrieval_chart=charts.retrieval_chart(evidence),
        heat_maps=charts.heat_maps(evidence),
        pca_chart=charts.pca_chart(evidence, layers),
        confusion_chart=charts.confusion_chart(evidence),
        probes_chart=charts.probes_chart(evidence),
    )
