"""Adding classes to an exported model: new rows in its tables, and no training. Needs no torch."""

import json
import os
import shlex
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from PIL import Image

from whosthat.data.folders import files_under, read_file
from whosthat.data.species import plain_name, species_names
from whosthat.deploy.predictor import INPUT, ModelStore
from whosthat.errors import WhosthatError, printable
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.preprocess import model_pixels, to_input
from whosthat.imaging.segment import DETAIL_SIZE, subject_of
from whosthat.imaging.silhouette import silhouette_of
from whosthat.storage import atomic_write
from whosthat.workspace import STARTER

# The length of a new prototype, beside trained ones of length 1. A longer one is found more often,
# but takes answers from the known species. docs/results.md says how it was chosen.
STRENGTH = 1.0
TABLES = ("prototypes", "exemplars", "references", "owners")


class Enroller:
    def __init__(self, path: Path) -> None:
        self._content = path.read_bytes()
        proto = onnx.load_from_string(self._content)
        self.card = json.loads({e.key: e.value for e in proto.metadata_props}["whosthat"])
        stored = {entry.name for entry in proto.graph.initializer}
        if "prototypes" not in stored:
            raise WhosthatError(
                f"{path} is a `{self.card['model']}` model, and cannot take new species. "
                "The default models can; `make repro` makes them."
            )
        made = {name for node in proto.graph.node for name in node.output}
        wanted = ["prototype", "exemplar"] if "prototype" in made else ["embedding", "reference"]
        self._names = [name for name in wanted if name in made]
        del proto.graph.output[:]
        proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self._names))
        self._session = onnxruntime.InferenceSession(
            proto.SerializeToString(), providers=["CPUExecutionProvider"]
        )

    def _rows(self, pixels: np.ndarray, place: int, strength: float) -> dict[str, np.ndarray]:
        found = [self._session.run(None, {INPUT: to_input(one[None])}) for one in pixels]
        made = dict(zip(self._names, map(np.concatenate, zip(*found, strict=True)), strict=True))
        if "prototype" in made:
            rows = {"prototypes": made["prototype"].mean(axis=0, keepdims=True)}
            return rows | {"exemplars": made["exemplar"]} if "exemplar" in made else rows
        mean = made["embedding"].mean(axis=0, keepdims=True)
        rows = {"prototypes": strength * mean / np.linalg.norm(mean)}
        if "reference" in made:
            rows |= {"references": made["reference"], "owners": np.full(len(pixels), place)}
            rows["exemplars"] = made["embedding"]
        return rows

    def enrolled(
        self,
        species: Mapping[str, np.ndarray],
        numbers: Mapping[str, int],
        strength: float = STRENGTH,
    ) -> bytes:
        """The new file. Each species comes with its images, as the model sees them."""
        proto, card = onnx.load_from_string(self._content), dict(self.card)
        places = enumerate(species.values(), start=len(card["labels"]))
        added = [self._rows(pixels, place, strength) for place, pixels in places]
        for entry in (entry for entry in proto.graph.initializer if entry.name in TABLES):
            old = numpy_helper.to_array(entry)
            table = np.concatenate([old, *(rows[entry.name] for rows in added)], dtype=old.dtype)
            entry.CopyFrom(numpy_helper.from_array(table, entry.name))

        card["labels"] = [*card["labels"], *species]
        card["numbers"] = [*card["numbers"], *map(numbers.get, species)]
        card["enrolled"] = [*card.get("enrolled", []), *species]
        if limits := card["sure_above"]:  # none was fitted for them, so they get a high one
            card["sure_above"] = [*limits, *[float(np.quantile(limits, 0.95))] * len(species)]
        proto.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(card["labels"])
        onnx.helper.set_model_props(proto, {"whosthat": json.dumps(card)})
        return proto.SerializeToString()


def _pixels(path: Path, steps: dict[str, Any]) -> np.ndarray:
    try:
        if steps["kind"] == "colour":
            return model_pixels(read_still(read_file(path), steps["longest_side"]), steps)
        alpha = subject_of(read_still(read_file(path), DETAIL_SIZE))
        return silhouette_of(Image.merge("LA", (alpha, alpha)), steps["size"])
    except UnreadableImage as error:
        raise WhosthatError(f"cannot enrol {printable(str(path))}: {error}.") from error


def _spelling(name: str) -> str:
    """A name in another script has no plain form."""
    letters = filter(str.isalpha, spelled := unicodedata.normalize("NFKD", name))
    return (all(map(str.isascii, letters)) and plain_name(name)) or spelled.casefold()


def enrol(name: str, images: list[Path], model: str | None, out: Path | None) -> None:
    source = ModelStore(model or "silhouette").only().path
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

    steps = enroller.card["preprocessing"]
    pixels = np.stack([_pixels(path, steps) for path in files_under(images)])
    numbers = {known: number for number, known in pokedex.items()}
    with atomic_write(target) as (draft,):
        draft.write_bytes(enroller.enrolled({name: pixels}, numbers))
    pictures = f"{len(pixels):,} picture{'s' * (len(pixels) > 1)}"
    print(f"Added {printable(name)} to a copy of {os.path.relpath(source)}, from {pictures}.")
    print(f"Give `--model {shlex.quote(str(target))}` to identify, serve, or the next enrol.")
