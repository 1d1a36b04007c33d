"""`whosthat enrol`."""

import shlex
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
from whosthat.imaging.parts import rim
from whosthat.imaging.shadows import DETAIL_SIDE, find_shadow, outline_of
from whosthat.imaging.silhouette import silhouette_of
from whosthat.workspace.publishing import publishing

BUSY = 0.25  # share of a picture's edge that may differ from its background


def _silhouette(path: Path, side: int) -> np.ndarray:
    try:
        frame = read_still(read_file(path), DETAIL_SIDE)
        shadow = find_shadow(frame)
        alpha = shadow.alpha if shadow and shadow.certain else outline_of(frame)
        is_opaque = frame.getchannel("A").getextrema() == (255, 255)
        if is_opaque and np.mean(rim(np.asarray(outline_of(frame))) > 0) > BUSY:
            raise UnreadableImage("it needs a transparent or plain background")
        return silhouette_of(Image.merge("LA", (alpha, alpha)), side)
    except UnreadableImage as error:
        raise WhosthatError(f"cannot enrol {printable(str(path))}: {error}.") from error


def _spelling(name: str) -> str:
    """A name in another script has no plain form."""
    return plain_name(name) if name.isascii() or "♀" in name or "♂" in name else name.casefold()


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
    print(f"Added {printable(name)} from {pictures}. Next:")
    print(f"  whosthat identify --model {shlex.quote(str(target))} IMAGE")
