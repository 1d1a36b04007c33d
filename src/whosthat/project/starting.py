"""`whosthat init`: a DVC project of its own around a user's folder of images."""

import json
import os
from pathlib import Path

from whosthat.config.colour import RAW
from whosthat.config.stages import CODE, STARTER, as_text, body_of, for_sections, read_stages
from whosthat.data.folders import files_in
from whosthat.data.places import places_of
from whosthat.errors import WhosthatError
from whosthat.project.repository import ensure_git

HEADER = "# Written by `whosthat init`. inputs/ holds digests of the images and the code.\n"
IMAGES = {"${colour.pictures.images}": "inputs/images.txt"}
WRITTEN = ["data/colour", "models", "results", "inputs", "mlruns"]


def _stages() -> str:
    pipeline = for_sections(read_stages(), ["colour"])
    pipeline["vars"] = [{"stage": "python -m whosthat.stages", "colour_results": "results"}]
    for name, stage in pipeline["stages"].items():
        body = body_of(stage)
        data = [path for path in body["deps"] if not path.startswith((CODE, "${species}"))]
        body["deps"] = [*(IMAGES.get(path, path) for path in data), f"inputs/{name}.txt"]
    inputs = {
        "cmd": "${stage} inputs",
        "always_changed": True,
        "outs": [{"inputs": {"cache": False}}],
    }
    pipeline["stages"] = {"inputs": inputs, **pipeline["stages"]}
    return HEADER + as_text(pipeline)


def _files(images: str) -> dict[str, str]:
    def starter(name: str) -> str:
        return (STARTER / name).read_text(encoding="utf-8")

    # As JSON, any name is a YAML string.
    quoted = json.dumps(f"./{images}" if images == RAW else images, ensure_ascii=False)
    own_images = "" if images.startswith("..") else f"/{images}/\n"
    return {
        "params.yaml": starter("params.yaml").replace("IMAGES", quoted),
        "dvc.yaml": _stages(),
        "README.md": starter("README.md"),
        ".gitignore": starter("gitignore") + own_images,
        ".gitattributes": "* text=auto eol=lf\n",
        ".dvcignore": starter("dvcignore"),
        ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvc/plots/by_run.json": starter("by_run.json"),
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
    files = _files(Path(os.path.relpath(source, root)).as_posix())
    if taken := [name for name in [*files, *WRITTEN] if (root / name).exists()]:
        raise WhosthatError(f"{folder} already has {taken[0]}. Choose a new folder.")
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    ensure_git(root)
    return classes
