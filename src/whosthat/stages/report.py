"""Write the offline report from recorded artifacts. No model runs here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.report.silhouette.page import render_report
from whosthat.report.vlm.page import render_section
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import keep_only, publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    section = ""
    if vlm := params.vlm:
        keep_only(workspace.data("vlm/vectors"), ["species", *(f"own-{name}" for name in vlm.own)])
        section = render_section(workspace, vlm.gallery, list(vlm.own), vlm.retrieval.reported)
    with publishing(workspace.result("report.html")) as (draft,):
        draft.write_text(render_report(workspace, params.report, section), encoding="utf-8")
