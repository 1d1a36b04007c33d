"""The stage `report`: the front page. It draws on recorded files, and runs no model."""

from whosthat.config.params import Params, SilhouetteParams
from whosthat.report.colour import colour_headline
from whosthat.report.output import write_page
from whosthat.report.page import render
from whosthat.report.results import read_table
from whosthat.report.silhouette import render_silhouette
from whosthat.report.vlm import render_section
from whosthat.storage import INDEX, own_document, read_json, remove_files
from whosthat.workspace import Workspace


def _remove_other_subjects(workspace: Workspace, subjects: list[str]) -> None:
    """The report depends on the whole folder, so a leftover would make other clones look stale."""
    for folder in workspace.data("vlm/vectors").glob("own-*"):
        index, name = own_document(folder / INDEX, "bundle"), folder.name.removeprefix("own-")
        if name not in subjects and index.get("name") == name:
            remove_files(folder, [*index["files"], INDEX])


def _page(workspace: Workspace, params: Params) -> str:
    others, further = list[tuple[str, str, str]](), ""  # cards that lead on, and sections
    if params.colour:
        headline = colour_headline(params.for_section("colour", workspace)[0])
        others.append(("Colour pictures", "colour/report.html", " ".join(headline)))
    if params.vlm:
        _remove_other_subjects(workspace, list(params.vlm.own))
        further, figures = (
            render_section(workspace, params.vlm),
            read_json(workspace.result("vlm.json")),
        )
        text = "{model} names {naming_accuracy:.1%} of the drawings.".format(**figures)
        others.append(("Inside a vision-language model", "#vlm", text))
        if params.vlm.taught:
            text = "It names {naming_accuracy:.1%} in a new art style.".format(**figures["taught"])
            others.append(("A model that we taught", "#taught", text))
    trials = workspace.trials()
    if "trials" in params.sections and (kinds := read_json(trials.result("tables.json"))):
        tables = {name: read_table(trials, name) for name in kinds}
        further += render("trials.html", tables=tables, kinds=kinds)
        others.append(("Trials", "#trials", f"Runs on other splits: {', '.join(kinds)}."))
    if isinstance(params, SilhouetteParams):
        return render_silhouette(workspace, params.report, others=others, further=further)
    return render("build.html", others=others, further=further)


def report(workspace: Workspace, params: Params) -> None:
    write_page(workspace.result("report.html"), _page(workspace, params))
