"""`whosthat init`: a DVC project of its own, for Pokémon or around a user's folder of images."""

import json
import os
from pathlib import Path

import dvc  # noqa: F401 - a project is of no use without it, so its absence is told first

from whosthat.config.colour import RAW
from whosthat.config.stages import CODE, STARTER, as_text, body_of, for_sections, read_stages
from whosthat.data.folders import files_in
from whosthat.data.places import places_of
from whosthat.errors import WhosthatError
from whosthat.project.repository import ensure_git

HEADER = "# Written by `whosthat init`. inputs/ holds digests of what lies outside.\n"
IMAGES = {"${colour.pictures.images}": "inputs/images.txt"}
OWN_VARIABLES = {"colour_results": "results"}
POKEMON_VARIABLES = {"species": "data/species.csv", "colour_results": "results/colour"}
WRITTEN = ["data/colour", "models", "results", "inputs", "mlruns"]


def _starter(name: str) -> str:
    return (STARTER / name).read_text(encoding="utf-8")


def _stages(own_images: bool) -> str:
    pipeline = for_sections(read_stages(), ["colour"]) if own_images else read_stages()
    variables = {"stage": "python -m whosthat.stages"}
    pipeline["vars"] = [variables | (OWN_VARIABLES if own_images else POKEMON_VARIABLES)]
    for name, stage in pipeline["stages"].items():
        body = body_of(stage)
        data = [path for path in body["deps"] if not path.startswith(CODE)]
        if own_images:
            data = [IMAGES.get(path, path) for path in data if path != "${species}"]
        body["deps"] = [*data, f"inputs/{name}.txt"]
    inputs = {
        "cmd": "${stage} inputs",
        "always_changed": True,
        "outs": [{"inputs": {"cache": False}}],
    }
    pipeline["stages"] = {"inputs": inputs, **pipeline["stages"]}
    return HEADER + as_text(pipeline)


def _create(folder: Path, own_files: dict[str, str], written: list[str]) -> None:
    """DVC deletes a stage's outputs before it runs, so nothing `written` may be there yet."""
    files = own_files | {
        ".gitattributes": "* text=auto eol=lf\n",
        ".dvcignore": _starter("dvcignore"),
        ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvc/plots/by_run.json": _starter("by_run.json"),
    }
    if taken := [name for name in [*files, *written] if (folder / name).exists()]:
        raise WhosthatError(f"{folder} already has {taken[0]}. Choose a new folder.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    ensure_git(folder)


def start_pokemon(folder: Path) -> None:
    sources = {"params.yaml": "pokemon.yaml", "README.md": "pokemon.md"}
    sources |= {".gitignore": "pokemon.gitignore", "data/species.csv": "species.csv"}
    files = {name: _starter(source) for name, source in sources.items()}
    _create(folder, files | {"dvc.yaml": _stages(own_images=False)}, [*WRITTEN, "data"])


def _files(images: str) -> dict[str, str]:
    # As JSON, any name is a YAML string.
    quoted = json.dumps(f"./{images}" if images == RAW else images, ensure_ascii=False)
    own_images = "" if images.startswith("..") else f"/{images}/\n"
    return {
        "params.yaml": _starter("params.yaml").replace("IMAGES", quoted),
        "dvc.yaml": _stages(own_images=True),
        "README.md": _starter("README.md"),
        ".gitignore": _starter("gitignore") + own_images,
    }


def _classes_in(images: Path) -> set[str]:
    classes = {place.label for place in places_of(list(files_in(images))) if place.label}
    if len(classes) < 2:
        raise WhosthatError(
            f"{images} needs a folder of images for each of two or more classes, "
            "alone or inside train, val and test folders."
        )
    return classes


def start_project(folder: Path, images: Path) -> set[str]:
    """Returns the classes that the images are in."""
    classes, root, source = _classes_in(images), folder.resolve(), images.resolve()
    for written in (root / name for name in WRITTEN):
        if written.is_relative_to(source) or source.is_relative_to(written):
            raise WhosthatError(
                f"the project would write to {written}, but {images} must only be read. "
                "Choose a folder beside it."
            )
    _create(folder, _files(Path(os.path.relpath(source, root)).as_posix()), WRITTEN)
    return classes
