"""A pipeline's `dvc.yaml`: the one definition, cut down to what its `params.yaml` needs.

DVC cannot leave a stage out by itself, so the file says which sections it was written for. A study
gets a copy, not a link: with a link, `dvc exp show` goes blank and `dvc push -A` skips commits.
"""

import copy
import io
import shutil
import textwrap
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from whosthat.config.params import Params, read_yaml
from whosthat.errors import WhosthatError
from whosthat.storage import atomic_write, sha256_of
from whosthat.workspace import STARTER, Workspace

Pipeline = dict[str, Any]
FORMAT = 2
TEMPLATE = STARTER / "stages.yaml"  # under its real name, DVC would take it for a pipeline
HEADER = "# Written by whosthat for the sections of params.yaml. Your own stages are kept.\n"
STUDY_HEADER = "# Generated from ../../dvc.yaml by `whosthat run`. Edit that file, not this one.\n"
# DVC refuses to track a missing key.
OPTIONAL_KEYS = ("project", "colour.benchmark", "vlm.own", "vlm.silhouettes")
UPGRADE = "dvc.yaml was written by an earlier whosthat. Run `whosthat upgrade`, then run it again."
FOLDER = "colour.folder"  # in a layout: the pictures come from a user's folder
ORIGINALS = {  # the stage that this brings
    "cmd": "${stage} colour-originals",
    "deps": [".fingerprints/colour-originals", ".fingerprints/images"],
    "outs": [{"data/colour/originals": {"persist": True}}],
}
SMALL = {"models/colour-small.onnx": {"persist": True}}  # and the output


def body_of(stage: dict[str, Any]) -> dict[str, Any]:
    return stage.get("do", stage)


def _variables(pipeline: Pipeline) -> dict[str, Any]:
    entries = (entry for entry in pipeline.get("vars", []) if isinstance(entry, dict))
    return {key: value for entry in entries for key, value in entry.items()}


def layout_of(pipeline: Pipeline) -> list[str] | None:
    """What the file was written for. None if an earlier release wrote it."""
    layout = _variables(pipeline).get("layout", {"format": 1})
    if layout["format"] > FORMAT:
        raise WhosthatError("dvc.yaml was written by a newer whosthat. Install that one.")
    return layout["sections"] if layout["format"] == FORMAT else None


def layout_for(params: Params) -> list[str]:
    given = {*params.model_fields_set}
    given |= {f"vlm.{key}" for key in (params.vlm.model_fields_set if params.vlm else ())}
    given |= {"colour.benchmark"} if params.colour and params.colour.benchmark else set()
    folder = {FOLDER} if params.image_folder else set()
    return sorted(params.sections | given.intersection(OPTIONAL_KEYS) | folder)


def _is_wanted(stage: str, layout: Collection[str]) -> bool:
    section = stage.rpartition("-")[0] or "silhouettes"
    sections = {"fetch": ["fetch"], "ingest": ["fetch"], "report": ["silhouettes", "vlm"]}
    sections["colour-benchmark"] = ["colour.benchmark"]
    is_always = stage in ("fingerprint", "register")
    return is_always or any(name in layout for name in sections.get(stage, [section]))


def _is_given(key: str, layout: Collection[str]) -> bool:
    if key in OPTIONAL_KEYS:
        return key in layout
    section = key.partition(".")[0]
    return (section if section in ("fetch", "trials", "colour", "vlm") else "silhouettes") in layout


def _is_made_by(stages: list[dict[str, Any]], dependency: str) -> bool:
    entries = (e for stage in stages for key in ("outs", "metrics") for e in stage.get(key, []))
    paths = (entry if isinstance(entry, str) else next(iter(entry)) for entry in entries)
    return any(f"{path}/".startswith(f"{dependency}/") for path in paths)


def _pruned(stages: dict[str, Any], layout: Collection[str]) -> dict[str, Any]:
    """Without the stages of absent sections, and without what only those would have made."""
    kept = {name: copy.deepcopy(s) for name, s in stages.items() if _is_wanted(name, layout)}
    bodies = [body_of(stage) for stage in kept.values()]
    dropped = [body_of(stage) for name, stage in stages.items() if name not in kept]
    for body in bodies:
        body["deps"] = [
            path
            for path in body.get("deps", [])
            if _is_made_by(bodies, path) or not _is_made_by(dropped, path)
            if "fetch" in layout or not path.endswith("species.csv")
        ]
        body["params"] = [
            key
            for key in body.get("params", [])
            if not isinstance(key, str) or _is_given(key, layout)
        ]
        for key in [key for key in ("deps", "params") if not body[key]]:
            del body[key]
    return kept


def fitted(template: Pipeline, layout: list[str], workspace: Workspace) -> Pipeline:
    variables, stages = _variables(template), _pruned(template["stages"], layout)
    variables["layout"] = {"format": FORMAT, "sections": layout}
    for section in {"trials", "colour", "vlm"} - set(layout):
        del variables[section]
    if not {"silhouettes", "vlm"} & set(layout):
        variables["colour_results"] = "results"
    if workspace.pipeline != "default":
        variables["root"] = "../.."
        variables["stage"] = variables["stage"].replace("PYTHONPATH=", "PYTHONPATH=../../")
    if not workspace.has_source:
        variables["stage"] = variables["stage"].partition(" ")[2]
    if FOLDER in layout or not workspace.has_source:  # DVC sees neither that nor the installed code
        stages["fingerprint"].pop("deps", None)
        stages["fingerprint"]["always_changed"] = True
    if FOLDER in layout:
        pictures, own = (
            stages["colour-pictures"],
            ["data/colour/originals", ".fingerprints/exclusions"],
        )
        pictures["deps"] = [*(p for p in pictures["deps"] if p not in ("data/raw", *own)), *own]
        if SMALL not in (released := stages["colour-release"]["outs"]):
            released.append(SMALL)
        originals = stages.pop("colour-originals", copy.deepcopy(ORIGINALS))
        stages = {"fingerprint": stages["fingerprint"], "colour-originals": originals} | stages
    else:
        stages.pop("colour-originals", None)
        if SMALL in (released := stages.get("colour-release", {}).get("outs", [])):
            released.remove(SMALL)
    plots = [
        plot
        for plot in template["plots"]
        if ("colour" if "${colour_results}" in str(plot) else "silhouettes") in layout
    ]
    entries = [{key: value} for key, value in variables.items()]
    return {"vars": entries, **({"plots": plots} if plots else {}), "stages": stages}


def yaml_editor() -> YAML:
    """Keeps the comments, quotes and long lines of a file that users edit too."""
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 1000
    editor.indent(sequence=4, offset=2)
    return editor


def _dumped(value: Any) -> str:
    text = io.StringIO()
    yaml_editor().dump(value, text)
    return text.getvalue()


def _as_text(pipeline: Pipeline) -> str:
    stages = (textwrap.indent(_dumped({n: stage}), "  ") for n, stage in pipeline["stages"].items())
    rest = {key: value for key, value in pipeline.items() if key != "stages"}
    return f"{_dumped(rest)}\nstages:\n" + "\n".join(stages)


def _is_ours(stage: dict[str, Any]) -> bool:
    return str(body_of(stage).get("cmd")).startswith("${stage} ")


def _with_additions(pipeline: Pipeline, current: Pipeline, template: Pipeline) -> Pipeline:
    """The stages, variables, plots and other keys that a user has added to the file."""
    stages = {
        name: stage for name, stage in current.get("stages", {}).items() if not _is_ours(stage)
    }
    if taken := sorted(stages.keys() & pipeline["stages"].keys()):
        raise WhosthatError(
            f"whosthat needs the name of your stage `{taken[0]}` in dvc.yaml. Rename yours."
        )
    unused = {name for name in ("code", "species") if f"${{{name}}}" not in str(stages)}
    ours = _variables(template).keys() | unused  # format 1 had those two
    variables = [
        {key: value for key, value in entry.items() if key not in ours}
        if isinstance(entry, dict)
        else entry
        for entry in current.get("vars", [])
    ]
    plots = [plot for plot in current.get("plots", []) if plot not in template["plots"]]
    merged = current | {
        "vars": pipeline["vars"] + list(filter(None, variables)),
        "plots": pipeline.get("plots", []) + plots,
        "stages": pipeline["stages"] | stages,
    }
    return {key: value for key, value in merged.items() if value}


def _edited(
    stage: dict[str, Any], written: dict[str, Any], whole: dict[str, Any]
) -> dict[str, Any]:
    """A user's version of one of our stages, with what was pruned from it put back."""
    stage = copy.deepcopy(stage)
    for key in ("deps", "params"):
        pruned = [e for e in body_of(whole).get(key, []) if e not in body_of(written).get(key, [])]
        body_of(stage)[key] = [*body_of(stage).get(key, []), *pruned]
    return stage


def definition(workspace: Workspace, params: Params) -> str:
    """The text of `dvc.yaml`. Changes to our stages in the root's file hold in its studies too."""
    root, template = Workspace(workspace.checkout), read_yaml(TEMPLATE)
    current = read_yaml(root.definition) if root.definition.exists() else {}
    edits = {}
    if current and (previous := layout_of(current)) is not None:
        written = fitted(template, previous, root)["stages"]
        edits = {
            name: _edited(stage, written[name], template["stages"].get(name, ORIGINALS))
            for name, stage in current["stages"].items()
            if stage != written.get(name, stage) and _is_ours(stage)
        }
    edited = template | {"stages": template["stages"] | edits}
    pipeline = fitted(edited, layout_for(params), workspace)
    if workspace.pipeline != "default":
        return STUDY_HEADER + _as_text(pipeline)
    pipeline = _with_additions(pipeline, current, template)
    is_whole = pipeline == template  # and so it can keep its comments
    return TEMPLATE.read_text(encoding="utf-8") if is_whole else HEADER + _as_text(pipeline)


def back_up(workspace: Workspace, file: Path) -> None:
    """Under the hash of its content, so that no copy replaces another."""
    name = f"{workspace.pipeline}-{sha256_of(file)[:8]}-{file.name}"
    with atomic_write(workspace.state / "replaced" / name) as (draft,):
        shutil.copyfile(file, draft)


def write_definition(workspace: Workspace, params: Params) -> None:
    target, text = workspace.definition, definition(workspace, params)
    is_study = workspace.pipeline != "default" and target.exists()
    if is_study and not target.read_text(encoding="utf-8").startswith(STUDY_HEADER):
        raise WhosthatError(f"{target} was not generated by whosthat. Move it away, and run again.")
    if target.exists() and not is_study:
        back_up(workspace, target)  # a user's comments are not carried over
    with atomic_write(target) as (draft,):
        draft.write_text(text, encoding="utf-8")


def refresh_definition(workspace: Workspace, params: Params) -> bool:
    """Write `dvc.yaml` again if `params.yaml` has gained or lost a section. Returns whether."""
    if (layout := layout_of(read_yaml(workspace.definition))) is None:
        raise WhosthatError(UPGRADE)
    if is_stale := layout != layout_for(params):
        write_definition(workspace, params)
    return is_stale
