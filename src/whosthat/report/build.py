"""The report stages. They draw on recorded files, and run no model."""

from whosthat.config.params import ColourParams, Params, SilhouetteParams
from whosthat.report.colour import colour_summary, render_colour
from whosthat.report.page import render
from whosthat.report.silhouette import render_silhouette
from whosthat.report.vlm import render_section
from whosthat.storage import INDEX, atomic_write, own_document, remove_files
from whosthat.workspace import Workspace


def _remove_other_subjects(workspace: Workspace, subjects: list[str]) -> None:
    """The report depends on the whole folder, so a leftover would make other clones look stale."""
    for folder in workspace.data("vlm/vectors").glob("own-*"):
        index, name = own_document(folder / INDEX, "bundle"), folder.name.removeprefix("own-")
        if name not in subjects and index.get("name") == name:
            remove_files(folder, [*index["files"], INDEX])


def _page(workspace: Workspace, params: Params | ColourParams) -> str:
    if isinstance(params, ColourParams):
        return render_colour(workspace, params)
    section = ""
    if params.vlm:
        _remove_other_subjects(workspace, list(params.vlm.own))
        section = render_section(workspace, params.vlm)
    if isinstance(params, SilhouetteParams):
        return render_silhouette(workspace, params.report, section)
    return render("build.html", section=section)


def report(workspace: Workspace, params: Params | ColourParams) -> None:
    with atomic_write(workspace.result("report.html")) as (draft,):
        draft.write_text(_page(workspace, params), encoding="utf-8")
    if isinstance(params, ColourParams):
        print(*colour_summary(workspace), sep="\n")
