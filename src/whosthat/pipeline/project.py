"""`whosthat init` and `whosthat upgrade`: a DVC project of its own, and its later releases."""

import json
import os
import re
import shutil
import unicodedata
import uuid
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import dvc  # noqa: F401 - a project is of no use without it, so its absence is told first

from whosthat.config.data import BY_DEFAULT, RAW, LabelSettings
from whosthat.config.params import Project, load_params, read_yaml
from whosthat.config.training import Recipe, is_backbone
from whosthat.data.folders import read_file
from whosthat.data.labels import Labels, labelled_folder
from whosthat.errors import UnreadableImage, WhosthatError, printable
from whosthat.imaging.preprocess import picture_of
from whosthat.pipeline.definition import (
    back_up,
    definition,
    layout_of,
    write_definition,
    yaml_editor,
)
from whosthat.pipeline.repository import ensure_git, pipelines_in_use
from whosthat.storage import atomic_write, remove_files
from whosthat.workspace import STARTER, Workspace

WRITTEN = ["data/colour", "models", "results", "mlruns", ".fingerprints", "dvc.yaml", "dvc.lock"]
FEW_PICTURES, TINY_SIDE = 1000, 96
PROJECT = re.compile(r"^project: .*$", re.MULTILINE)


def _starter(name: str) -> str:
    return (STARTER / name).read_text(encoding="utf-8")


def _new_project(folder: Path) -> Project:
    """Named after its folder."""
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    name, identifier = "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:50], uuid.uuid4()
    if name in ("", Project().name):
        name = f"project-{identifier.hex[:6]}"
    return Project(name=name, id=str(identifier))


def _create(folder: Path, own_files: dict[str, str], written: list[str]) -> None:
    """The stages replace their outputs, so nothing `written` may be there yet."""
    files = own_files | {
        ".gitattributes": "* text=auto eol=lf\n",
        ".dvcignore": _starter("dvcignore"),
        ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvc/plots/by_run.json": _starter("by_run.json"),
    }
    if taken := [name for name in [*files, *written] if (folder / name).exists()]:
        raise WhosthatError(f"{folder} already has {taken[0]}. Choose a new folder.")
    project = _new_project(folder)
    line = f'project: {{name: "{project.name}", id: {project.id}}}'
    files["params.yaml"] = PROJECT.sub(line, files["params.yaml"], count=1)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    workspace = Workspace(folder.resolve())
    write_definition(workspace, load_params(workspace.params))
    ensure_git(folder)


def start_pokemon(folder: Path) -> None:
    sources = {"params.yaml": "pokemon.yaml", "README.md": "pokemon.md"}
    sources |= {".gitignore": "pokemon.gitignore", "data/species.csv": "species.csv"}
    files = {name: _starter(source) for name, source in sources.items()}
    _create(folder, files, [*WRITTEN, "data"])


def _convnext_earns_its_time(files: list[Path]) -> bool:
    """It doubles the encoding. That buys points on tiny pictures, and costs little on a few."""
    sides = []
    for file in files[:: 1 + len(files) // 15]:
        with suppress(UnreadableImage):
            sides.append(max(picture_of(read_file(file)).size))
    return len(files) <= FEW_PICTURES or median(sides or [0]) <= TINY_SIDE


def _files(root: Path, source: Path, settings: LabelSettings, both: bool) -> dict[str, str]:
    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, root)).as_posix()

    images, keys = relative(source), settings.model_dump(exclude_none=True)
    keys = {"images": f"./{images}" if images == RAW else images} | keys
    if settings.labels:
        keys["labels"] = relative(Path(settings.labels).resolve())
    # As JSON, any name is a YAML string.
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    own_images = "" if images.startswith("..") else f"/{images}/\n"
    params = _starter("params.yaml").replace("# convnext:", "convnext:" if both else "# convnext:")
    return {
        "params.yaml": params.replace("images: IMAGES", "\n    ".join(lines)),
        "README.md": _starter("README.md"),
        ".gitignore": _starter("gitignore") + own_images,
        "exclude.txt": "# Images to leave out. A line is a file, a folder, or a pattern with *.\n",
    }


def _labels_in(images: Path, settings: LabelSettings) -> tuple[dict[str, Path], Labels]:
    files, labels = labelled_folder(images, settings)
    if len(labels.classes) < 2:
        reasons = (f"\n  {printable(name)}: {why}" for name, why in labels.unlabelled.items())
        raise WhosthatError(
            f"{images} needs two or more classes: a folder of images for each, alone or inside "
            f"train, val and test folders, or a table of labels.{''.join(islice(reasons, 3))}"
        )
    return files, labels


def start_project(folder: Path, images: Path, settings: LabelSettings = BY_DEFAULT) -> Labels:
    (files, labels), root, source = _labels_in(images, settings), folder.resolve(), images.resolve()
    for written in (root / name for name in WRITTEN):
        if written.is_relative_to(source) or source.is_relative_to(written):
            raise WhosthatError(
                f"the project would write to {written}, but {images} must only be read. "
                "Choose a folder beside it."
            )
    both = _convnext_earns_its_time(
        [files[name] for name in files if name not in labels.unlabelled]
    )
    _create(folder, _files(root, source, settings, both), WRITTEN)
    return labels


def _keep_meaning_of_runs(content: Any) -> list[str]:
    """In format 1 a timm model trained whole, and from random weights, unless told otherwise."""
    notes = []
    for section in (content, content.get("colour"), content.get("trials")):
        for name, keys in ((section or {}).get("train") or {}).items():
            if keys["model"] != "dinov2" and is_backbone(keys["model"]):
                for key in ("frozen", "pretrained"):
                    if key not in keys and getattr(Recipe(**keys), key):
                        keys[key] = False
                        notes.append(f"The run {name} now says `{key}: false`, as it was before.")
    return notes


def _claimed_project(workspace: Workspace) -> tuple[Project, str]:
    """It keeps the names that it had in MLflow, unless another project holds them."""
    from whosthat.tracking.store import NameTaken, Store, server_uri, store_lock
    from whosthat.tracking.sync import talking_to, tolerating_outage

    fresh = _new_project(workspace.root)
    kept = Project(id=fresh.id)
    try:
        if server := server_uri():
            with store_lock(workspace), tolerating_outage(), talking_to(server):
                Store(workspace, server, kept)
    except NameTaken:
        return fresh, f"Another project holds `{kept.name}` in MLflow; this is now `{fresh.name}`."
    return kept, f"Its name in MLflow stays `{kept.name}`; `project.name` in params.yaml sets it."


def _upgrade_params(workspace: Workspace) -> list[str]:
    editor = yaml_editor()
    content = editor.load(workspace.params)
    notes = _keep_meaning_of_runs(content)
    if not (workspace.has_source or content.get("project")):
        project, note = _claimed_project(workspace)
        content.insert(0, "project", project.model_dump())
        notes.append(note)
    if notes:
        back_up(workspace, workspace.params)
        with atomic_write(workspace.params) as (draft,):
            editor.dump(content, draft)
    return notes


def _remove_digests(workspace: Workspace, stages: list[str]) -> None:
    """Format 1 kept its fingerprints in inputs/, where a user's own files may lie too."""
    files = (workspace.root / "inputs" / f"{name}.txt" for name in ["images", *stages])
    digests = [
        f for f in files if f.is_file() and re.fullmatch(rb"[0-9a-f]{64}\s*", f.read_bytes())
    ]
    if digests:
        remove_files(workspace.root / "inputs", [file.name for file in digests])


def upgrade(default: Workspace) -> list[str]:
    """Returns what was done. Splits, runs and models are left as they are."""
    notes = []
    for workspace in pipelines_in_use(default):
        if layout_of(old := read_yaml(workspace.definition)) is not None:
            continue
        definition(workspace, load_params(workspace.params))  # nothing changes if either fails
        notes += _upgrade_params(workspace)
        _remove_digests(workspace, list(old["stages"]))
        for cache in ("activations", "vlm"):  # the feature cache has taken their place
            shutil.rmtree(workspace.state / cache, ignore_errors=True)
        write_definition(workspace, load_params(workspace.params))
        notes.append(
            f"Wrote {os.path.relpath(workspace.definition)} anew, with any stages that you added. "
            f"The old one is in {os.path.relpath(workspace.state)}/replaced."
        )
    return notes
