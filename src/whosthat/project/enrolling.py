"""`whosthat enrol`."""

import os
import shlex
import unicodedata
from pathlib import Path

import numpy as np
from PIL import Image

from whosthat.config.stages import STARTER
from whosthat.data.folders import files_under, read_file
from whosthat.data.species import plain_name, species_names
from whosthat.deploy.enrolment import Enroller
from whosthat.errors import WhosthatError, printable
from whosthat.identify.released import Shelf
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.shadows import DETAIL_SIDE
from whosthat.imaging.silhouette import silhouette_of
from whosthat.imaging.subject import subject_of
from whosthat.workspace.publishing import publishing


def _silhouette(path: Path, side: int) -> np.ndarray:
    try:
        alpha = subject_of(read_still(read_file(path), DETAIL_SIDE))
        return silhouette_of(Image.merge("LA", (alpha, alpha)), side)
    except UnreadableImage as error:
        raise WhosthatError(f"cannot enrol {printable(str(path))}: {error}.") from error


def _spelling(name: str) -> str:
    """A name in another script has no plain form."""
    letters = filter(str.isalpha, spelled := unicodedata.normalize("NFKD", name))
    return (all(map(str.isascii, letters)) and plain_name(name)) or spelled.casefold()


def enrol(name: str, images: list[Path], model: str | None, out: Path | None) -> None:
    source = Shelf(model or "silhouette").only().path
    enroller = Enroller(source)
    if not (name := name.strip()) or Path(name).is_file():
        raise WhosthatError("give the name first: whosthat enrol NAME IMAGE…")
    pokedex = species_names(STARTER / "species.csv")
    same = [known for known in pokedex.values() if _spelling(known) == _spelling(name)]
    name = same[0] if same else name
    if _spelling(name) in map(_spelling, enroller.card["labels"]):
        raise WhosthatError(f"{source} already knows {printable(name)}.")
    target = out or Path(f"{source.stem}-{plain_name(name)[:40] or 'enrolled'}.onnx")
    if (target := target.expanduser()).exists():
        raise WhosthatError(f"{target} exists. Name a new file with --out.")

    side = enroller.card["preprocessing"]["size"]
    pixels = np.stack([_silhouette(path, side) for path in files_under(images)])
    numbers = {known: number for number, known in pokedex.items()}
    with publishing(target) as (draft,):
        draft.write_bytes(enroller.enrolled({name: pixels}, numbers))
    pictures = f"{len(pixels):,} picture{'s' * (len(pixels) > 1)}"
    print(f"Added {printable(name)} to a copy of {os.path.relpath(source)}, from {pictures}.")
    print(f"Give `--model {shlex.quote(str(target))}` to identify, serve, or the next enrol.")
