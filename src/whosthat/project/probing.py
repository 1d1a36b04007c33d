"""`whosthat lookalike` and `whosthat steer`."""

import json
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from whosthat.data.folders import files_under, read_file
from whosthat.errors import WhosthatError, printable
from whosthat.imaging.decode import UnreadableImage
from whosthat.vlm.atlas import Atlas, Ranking
from whosthat.workspace.finding import pipeline_roots


def _show(subject: dict[str, str | int], title: str, ranking: Ranking, as_json: bool) -> None:
    if as_json:
        print(json.dumps(subject | {"lookalikes": ranking}))
    else:
        names = ", ".join(f"{entry['label']} {entry['similarity']:+.2f}" for entry in ranking)
        print(f"{printable(title)}: {names}")


def lookalike(images: list[Path], space: str, top: int, as_json: bool) -> bool:
    """Returns whether every file could be read."""
    atlas, files, vectors = Atlas(pipeline_roots()), list(files_under(images)), []
    for path in files:
        try:
            vectors.append(atlas.vector_of(read_file(path)))
        except UnreadableImage as error:
            if as_json:
                print(json.dumps({"path": str(path), "error": str(error)}))
            else:
                print(f"{printable(str(path))}: error: {error}", file=sys.stderr)
        else:
            _show(
                {"path": str(path)}, str(path), atlas.rankings(vectors[-1:], space, top)[0], as_json
            )
    if (count := len(vectors)) > 1:
        pooled = atlas.rankings(vectors, space, top)[-1]
        _show({"pooled": count}, f"All {count} pictures, pooled", pooled, as_json)
    return count == len(files)


def steer(
    species: str,
    prompt: str,
    prefill: str,
    tokens: int,
    choices: tuple[str | None, int | None, float | None],
) -> None:
    if not prompt.strip():
        raise WhosthatError("the prompt is empty, and so has no tokens to steer.")
    atlas = Atlas(pipeline_roots(), needs="steering")
    name, push = atlas.species(species), atlas.push(*choices)
    heading = f"Toward {name} ({push.kind}, layer {push.layer}, strength {push.strength:g})"
    table = Table(Column("Unsteered", ratio=1), Column(Text(heading), ratio=1), expand=True)
    table.add_row(*map(Text, atlas.answers(name, prompt, prefill, push, tokens)))
    Console().print(table)
