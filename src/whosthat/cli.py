"""The `whosthat` command. Each command imports what it needs, so that `--help` stays quick."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from whosthat.errors import listed, reporting_failures
from whosthat.system import (
    collect_garbage_rarely,
    disable_telemetry,
    keep_freed_memory,
    limit_threads,
)

if TYPE_CHECKING:
    from whosthat.config.data import LabelSettings

app = typer.Typer(
    help="Who's that Pokémon? Ask the models, reproduce them, and bring your images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


Images = Annotated[list[Path], typer.Argument(readable=False, help="Files and folders.")]
Model = Annotated[str | None, typer.Option(help="An ONNX file, `silhouette` or `colour`.")]
Top = Annotated[int, typer.Option(min=1, help="How many species to list.")]
JsonObject = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
JsonLines = Annotated[bool, typer.Option("--json", help="Print one JSON object on each line.")]
LabelTable = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A table of labels.  [default: the folder's]"),
]
LabelColumn = Annotated[str | None, typer.Option(help="The table's column of labels.")]
GroupColumn = Annotated[
    str | None, typer.Option(help="A column, such as the patient, whose files share a split.")
]
GroupPattern = Annotated[
    str | None, typer.Option(help="The same from each path: a regular expression.")
]
Copies = Annotated[
    Literal["near", "exact"] | None, typer.Option(help="Which copies count.  [default: near]")
]


def _label_settings(table: Path | None, **keys: Any) -> "LabelSettings":
    from pydantic import ValidationError

    from whosthat.config.data import LabelSettings

    try:
        return LabelSettings(labels=str(table) if table else None, **keys)
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"].removeprefix("Value error, ")) from error


@app.command()
def run(
    study: Annotated[str | None, typer.Argument(help="A folder under pipelines/.")] = None,
) -> None:
    """Reproduce the default pipeline, or a study."""
    from whosthat.pipeline.repository import default_pipeline
    from whosthat.pipeline.reproduce import reproduce

    reproduce(default_pipeline(), study and study.removeprefix("pipelines/").rstrip("/"))


@app.command()
def identify(
    images: Images,
    model: Model = None,
    top: Top = 3,
    json: JsonLines = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print a table, to save with `>`.")] = False,
) -> None:
    """Name the species in silhouettes and colour pictures."""
    from whosthat.answers import print_answers

    sys.exit(0 if print_answers(images, model, top, json, csv) else 1)


@app.command()
def evaluate(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A folder of labelled images.")
    ],
    model: Model = None,
    json: JsonObject = False,
    page: Annotated[
        Path | None, typer.Option(help="Where the page goes.  [default: whosthat-evaluation.html]")
    ] = None,
    labels: LabelTable = None,
    label_column: LabelColumn = None,
) -> None:
    """Score the released models on labelled pictures, and show their mistakes."""
    from whosthat.report.evaluate import evaluate_folder

    evaluate_folder(folder, model, page, json, _label_settings(labels, label_column=label_column))


@app.command()
def enrol(
    name: Annotated[str, typer.Argument(help="The new species.")],
    images: Images,
    model: Annotated[
        str | None, typer.Option(help="An ONNX file, `silhouette` or `colour`.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="[default: MODEL-NAME.onnx]")] = None,
) -> None:
    """Add a species to a released model, in a new file and without training."""
    from whosthat.deploy.enrol import enrol

    enrol(name, images, model, out)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to your network.")] = "127.0.0.1",
    model: Model = None,
) -> None:
    """Serve a web page: identify, quiz and look-alikes."""
    limit_threads()
    from whosthat.web.app import serve

    serve(host, port, model)


@app.command()
def lookalike(
    images: Images,
    top: Top = 5,
    json: JsonLines = False,
    space: Literal["standardised", "raw", "controlled"] = "standardised",
) -> None:
    """Rank the species that any picture resembles. Several pictures are also pooled."""
    limit_threads()
    from whosthat.vlm.index import lookalike

    sys.exit(0 if lookalike(images, space, top, json) else 1)


@app.command()
def steer(
    species: Annotated[str, typer.Argument(help="A name or a number.")],
    prompt: str,
    prefill: Annotated[str, typer.Option(help="The start of the answer.")] = "",
    kind: Literal["raw", "standardised", "centred"] | None = None,
    layer: Annotated[int | None, typer.Option(min=1)] = None,
    strength: Annotated[float | None, typer.Option(min=-100, max=100)] = None,
    tokens: Annotated[int, typer.Option(min=1, max=1000)] = 40,
) -> None:
    """Answer a prompt with and without a species' vector. Defaults are the pipeline's choices."""
    limit_threads()
    from whosthat.vlm.commands import steer

    steer(species, prompt, prefill, tokens, (kind, layer, strength))


@app.command()
def trace(
    image: Annotated[Path, typer.Argument(readable=False)],
    against: Annotated[
        str | None, typer.Option(help="The species to compare with.  [default: the runner-up]")
    ] = None,
    page: Annotated[
        Path | None, typer.Option(help="Where the page goes.  [default: whosthat-trace.html]")
    ] = None,
) -> None:
    """Draw where a picture becomes a name, inside a generative model."""
    limit_threads()
    from whosthat.report.circuit import write_trace
    from whosthat.report.output import page_path
    from whosthat.vlm import commands

    write_trace(page_path(image, page, "Trace"), image.name, commands.trace(image, against))


@app.command()
def audit(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="It is only read.")],
    json: JsonObject = False,
    page: Annotated[
        Path | None, typer.Option(help="Where the page goes.  [default: whosthat-audit.html]")
    ] = None,
    labels: LabelTable = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    group_pattern: GroupPattern = None,
    copies: Copies = None,
    backbone: Annotated[
        bool, typer.Option(help="Also look for wrong labels and off-topic pictures.")
    ] = True,
) -> None:
    """Find copies, leaks, wrong labels and poor or unreadable images. Exits with 1 on a leak."""
    limit_threads()
    keep_freed_memory()
    from whosthat.report.audit import audit

    groups = {"group_column": group_column, "group_pattern": group_pattern, "copies": copies}
    settings = _label_settings(labels, label_column=label_column, **groups)
    sys.exit(0 if audit(folder, page, json, settings, backbone) else 1)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="The project to create.")],
    images: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A folder of labelled images.")
    ] = None,
    labels: LabelTable = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    group_pattern: GroupPattern = None,
    copies: Copies = None,
) -> None:
    """Create a DVC project: the Pokémon pipeline, or one for your own labelled images."""
    import shlex

    from whosthat.pipeline.project import start_pokemon, start_project
    from whosthat.report.output import print_notes

    groups = {"group_column": group_column, "group_pattern": group_pattern, "copies": copies}
    settings = _label_settings(labels, label_column=label_column, **groups)
    if images is None:
        if settings.model_dump(exclude_none=True):
            raise typer.BadParameter("labels and groups go with --images")
        start_pokemon(folder)
        print("Created the Pokémon pipeline. Next:")
    else:
        found = start_project(folder, images, settings)
        reasons = [f"{name}: {why}" for name, why in found.unlabelled.items()]
        print_notes(found.notes + (listed("Left out", reasons) if reasons else []))
        print(f"Created a project for {len(found.classes):,} classes. Next:")
    print(f"  cd {shlex.quote(str(folder))} && whosthat run")


@app.command()
def import_images() -> None:
    """Make your folder's images the ones in use, whichever version is checked out."""
    from whosthat.pipeline import versions
    from whosthat.pipeline.repository import default_pipeline

    print(f"Took {versions.import_images(default_pipeline()):,} files. Now run `dvc repro`.")


@app.command()
def export_images(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    rev: Annotated[
        str | None, typer.Option(help="A commit.  [default: the working folder]")
    ] = None,
) -> None:
    """Write a version's original files out as a folder."""
    from whosthat.pipeline import versions
    from whosthat.pipeline.repository import default_pipeline

    print(f"Wrote {versions.export_images(default_pipeline(), folder, rev):,} files to {folder}.")


@app.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="REV", help="A commit, tag or experiment.")],
    new: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="By default, the working folder.")
    ] = None,
    json: JsonObject = False,
) -> None:
    """List the images that changed, and compare the two models on the test images of both."""
    from whosthat.pipeline.diff import print_diff
    from whosthat.pipeline.repository import default_pipeline

    print_diff(default_pipeline(), old, new, json)


@app.command()
def upgrade() -> None:
    """Bring a project from `whosthat init` to the installed release."""
    from whosthat.pipeline import project
    from whosthat.pipeline.repository import default_pipeline

    notes = project.upgrade(default_pipeline())
    print(*notes, "Now run `dvc repro`, and commit." if notes else "It is up to date.", sep="\n")


@app.command()
def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: the first free one from 5000]")
    ] = None,
    host: Annotated[str, typer.Option(help="Inside a container: 0.0.0.0.")] = "127.0.0.1",
) -> None:
    """Sync the runs, and serve MLflow's UI on loopback."""
    from whosthat.pipeline.repository import default_pipeline
    from whosthat.pipeline.ui import serve_ui

    serve_ui(default_pipeline(), host, port)


@app.command()
def sync() -> None:
    """Deliver runs to MLFLOW_TRACKING_URI, or else to mlflow.db."""
    from whosthat.pipeline.repository import default_pipeline
    from whosthat.pipeline.ui import sync_all
    from whosthat.tracking.store import server_uri

    print(f"MLflow is up to date with {sync_all(default_pipeline(), server_uri())} runs.")


@app.command()
def remote(
    url: Annotated[str, typer.Argument(help="A folder, or s3://BUCKET/PREFIX.")],
    endpoint: Annotated[str | None, typer.Option(help="An S3 server other than AWS.")] = None,
) -> None:
    """Choose where `dvc push` and `dvc pull` go."""
    from whosthat.pipeline.repository import default_pipeline, set_remote

    set_remote(default_pipeline().root, url, endpoint)
    print("The remote is set. Commit .dvc/config, then run `dvc push`.")


@app.command()
def repair() -> None:
    """Find damaged data, so that DVC fetches or makes it again."""
    from whosthat.pipeline import repair as repairing
    from whosthat.pipeline.repository import default_pipeline, pipelines_in_use, stages_of

    pipelines = pipelines_in_use(default_pipeline())
    damaged = [path for pipeline in pipelines for path in repairing.repair(stages_of(pipeline))]
    for path in damaged:
        print(f"Damaged or changed: {os.path.relpath(path)}")
    print("Now run `dvc pull --force` or `dvc repro`." if damaged else "Nothing is damaged.")


@app.command()
def species() -> None:
    """Write data/species.csv again, from @pkmn/dex."""
    from whosthat.data.pokedex import species_table
    from whosthat.pipeline.repository import default_pipeline
    from whosthat.storage import atomic_write, write_csv

    with atomic_write(default_pipeline().species_table) as (draft,):
        write_csv(draft, table := species_table())
    print(f"Wrote {len(table):,} species.")


def main() -> None:
    disable_telemetry()
    collect_garbage_rarely()
    with reporting_failures():
        try:
            app()
        except ModuleNotFoundError as error:
            extra = {"serve": "web", "audit": "audit"}.get("".join(sys.argv[1:2]), "pipeline")
            sys.exit(
                f"Error: this command needs the `{extra}` extra ({error.name} is missing). "
                f'In a clone: pip install ".[{extra}]"; or add [{extra}] to the wheel\'s name.'
            )
