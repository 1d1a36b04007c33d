"""A finished study's species vectors, and `whosthat lookalike`.

With a contrastive model and its released ONNX file, this needs only the base install.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from whosthat.answers import print_refusal
from whosthat.data.folders import files_under, read_file
from whosthat.deploy.predictor import OnnxModel
from whosthat.errors import UnreadableImage, WhosthatError, printable
from whosthat.imaging.preprocess import to_input
from whosthat.storage import INDEX, Bundle
from whosthat.vlm.space import Vectors, lookalikes, shown
from whosthat.workspace import Workspace, pipeline_roots

if TYPE_CHECKING:
    from whosthat.vlm.contrastive import Contrastive
    from whosthat.vlm.generative import Generative

VECTORS = "vectors/species"
Ranking = list[dict[str, str | int | float]]


def finished(workspaces: Iterable[Workspace], needs: str) -> list[Workspace]:
    """Those whose stage `needs` has run, with the most species first."""
    ready = [
        w for w in workspaces if all((w.vlm(part) / INDEX).exists() for part in (VECTORS, needs))
    ]
    return sorted(ready, key=lambda each: -len(Bundle(each.vlm(VECTORS)).facts["names"]))


def model_of(workspace: Workspace) -> "Generative | Contrastive":
    """The model that made the vectors, on a device of this machine that params.yaml allows."""
    from whosthat.config.params import load_params
    from whosthat.config.vlm import ModelSettings
    from whosthat.vlm.features import load_model
    from whosthat.vlm.model import require_weights

    facts = Bundle(workspace.vlm(VECTORS)).facts
    folder = workspace.root / facts["model"]["name"]
    wanted = load_params(workspace.params).vlm if workspace.params.exists() else None
    study = wanted and (wanted.taught if workspace.adapter else wanted)
    is_kept_off = (study.model.device if study else facts["model"]["device"]) == "cpu"
    here = {"device": "cpu" if is_kept_off else "auto"}
    here |= {"name": str(folder)} if folder.is_dir() else {}
    model = load_model(workspace, ModelSettings(**facts["model"] | here))
    require_weights(model.settings.name, model.weights, facts["weights"])
    return model


class SpeciesIndex:
    def __init__(self, roots: list[Path]) -> None:
        if not (ready := finished(map(Workspace, roots), "retrieval")):
            raise WhosthatError("there are no species vectors yet. Run `dvc repro vlm-retrieval`.")
        self._workspace, self._roots = ready[0], roots
        self._facts, self.vectors = (
            Bundle(ready[0].vlm(VECTORS)).facts,
            Vectors.read(ready[0].vlm(VECTORS)),
        )
        self._layer = Bundle(ready[0].vlm("retrieval")).facts["encoders"]["vlm"]["layer"]
        if not self._facts.get("generative", True):
            self._layer = self.vectors.layers[-1]  # the embedding, which an ONNX file has too

    @cached_property
    def _released(self) -> OnnxModel | None:
        wanted = self._facts["model"]["name"], self._facts["model"]["size"]
        for root in [] if self._facts.get("generative", True) else self._roots:
            with suppress(WhosthatError):
                model = OnnxModel(root / "models/colour.onnx", inner="image_embedding")
                if (model.metadata["model"], model.metadata["preprocessing"]["size"]) == wanted:
                    return model
        return None

    @cached_property
    def vlm(self) -> "Generative | Contrastive":
        return model_of(self._workspace)

    def require_model(self) -> None:
        if not (self._released or find_spec("transformers")):
            raise WhosthatError(
                "their model has no ONNX file here, and needs the `pipeline` extra."
            )

    def vector_of(self, content: bytes) -> np.ndarray:
        """As (layers, width). Only the layer that `rankings` reads is sure to be its own."""
        pixels = shown(content, self._facts["model"]["size"])[None]
        if self._released:
            embedding = self._released.run("image_embedding", to_input(pixels))
            return np.broadcast_to(embedding, self.vectors.high.shape[1:])
        return self.vlm.hidden_states(pixels)["vectors"][0]

    def rankings(self, pictures: list[np.ndarray], space: str, top: int) -> list[Ranking]:
        """One for each picture, and last the pooled one."""
        layer, species = self._layer, self.vectors
        return [
            [
                {
                    "label": species.names[row],
                    "number": int(species.numbers[row]),
                    "similarity": round(float(cosines[row]), 4),
                }
                for row in np.argsort(-cosines)[:top]
            ]
            for cosines in lookalikes(species, layer, space, np.stack(pictures))
        ]


def _show(subject: dict[str, str | int], title: str, ranking: Ranking, as_json: bool) -> None:
    if as_json:
        print(json.dumps(subject | {"lookalikes": ranking}))
    else:
        names = ", ".join(f"{entry['label']} {entry['similarity']:+.2f}" for entry in ranking)
        print(f"{printable(title)}: {names}")


def lookalike(images: list[Path], space: str, top: int, as_json: bool) -> bool:
    """Returns whether every file could be read."""
    species_index, files, vectors = SpeciesIndex(pipeline_roots()), list(files_under(images)), []
    for path in files:
        try:
            vectors.append(species_index.vector_of(read_file(path)))
        except UnreadableImage as error:
            print_refusal(path, error, as_json)
        else:
            _show(
                {"path": str(path)},
                str(path),
                species_index.rankings(vectors[-1:], space, top)[0],
                as_json,
            )
    if (count := len(vectors)) > 1:
        pooled = species_index.rankings(vectors, space, top)[-1]
        _show({"pooled": count}, f"All {count} pictures, pooled", pooled, as_json)
    return count == len(files)
