"""Write the offline report from recorded artifacts. No model runs here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.report.colour.page import render_report
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import ColourParams


def run(workspace: Workspace, params: ColourParams) -> None:
    with publishing(workspace.result("report.html")) as (draft,):
        draft.write_text(render_report(workspace, params.report), encoding="utf-8")
