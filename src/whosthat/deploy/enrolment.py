"""Adding species to an exported scout: new rows in its tables, and no training. Needs no torch."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from whosthat.deploy.runtime import INPUT, OnnxModel
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import to_input

# The length of a new prototype, beside trained ones of length 1. A longer one is found more often,
# but takes answers from the known species. docs/silhouettes.md says how it was chosen.
STRENGTH = 0.8
TABLES = ("prototypes", "exemplars", "references", "owners")


class Enroller:
    def __init__(self, path: Path) -> None:
        self.card, self._path = OnnxModel(path).metadata, path
        proto = onnx.load(path)
        stored = {entry.name for entry in proto.graph.initializer}
        if "prototypes" not in stored:
            raise WhosthatError(
                f"{path} is a `{self.card['model']}` model, and cannot take new species. "
                "Only a released `scout` can; `make repro` makes one."
            )
        names = ["embedding", *(["reference"] if "references" in stored else [])]
        del proto.graph.output[:]
        proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
        self._session = onnxruntime.InferenceSession(
            proto.SerializeToString(), providers=["CPUExecutionProvider"]
        )

    def _rows(self, pixels: np.ndarray, place: int, strength: float) -> dict[str, np.ndarray]:
        found = [self._session.run(None, {INPUT: to_input(one[None])}) for one in pixels]
        embeddings, *references = map(np.concatenate, zip(*found, strict=True))
        mean = embeddings.mean(axis=0, keepdims=True)
        rows = {"prototypes": strength * mean / np.linalg.norm(mean)}
        if references:
            rows |= {"references": references[0], "owners": np.full(len(pixels), place)}
            rows["exemplars"] = embeddings
        return rows

    def enrolled(
        self,
        species: Mapping[str, np.ndarray],
        numbers: Mapping[str, int],
        strength: float = STRENGTH,
    ) -> bytes:
        """The new file. Each species comes with its silhouettes, as (images, side, side)."""
        proto, card = onnx.load(self._path), dict(self.card)
        places = enumerate(species.values(), start=len(card["labels"]))
        added = [self._rows(pixels, place, strength) for place, pixels in places]
        for entry in (entry for entry in proto.graph.initializer if entry.name in TABLES):
            old = numpy_helper.to_array(entry)
            table = np.concatenate([old, *(rows[entry.name] for rows in added)], dtype=old.dtype)
            entry.CopyFrom(numpy_helper.from_array(table, entry.name))

        card["labels"] = [*card["labels"], *species]
        card["numbers"] = [*card["numbers"], *map(numbers.get, species)]
        card["enrolled"] = [*card.get("enrolled", []), *species]
        if bars := card["sure_above"]:  # no stranger was tried on them, so they get a high bar
            card["sure_above"] = [*bars, *[float(np.quantile(bars, 0.95))] * len(species)]
        proto.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(card["labels"])
        onnx.helper.set_model_props(proto, {"whosthat": json.dumps(card)})
        return proto.SerializeToString()
