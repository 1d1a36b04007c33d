"""What the model makes of pictures, and the stages that store their vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from whosthat.cache import Arrays, FeatureCache, content_key
from whosthat.config.vlm import ModelSettings, Study, VlmParams
from whosthat.data.folders import files_under, read_file
from whosthat.data.ood import unrelated_photos
from whosthat.data.species import species_names
from whosthat.errors import WhosthatError
from whosthat.fingerprint import fingerprint
from whosthat.imaging.decode import UnreadableImage
from whosthat.storage import write_bundle
from whosthat.system import track
from whosthat.vlm.contrastive import Contrastive
from whosthat.vlm.gallery import STYLES, Gallery
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import is_generative
from whosthat.vlm.space import shown
from whosthat.workspace import Workspace

Item = TypeVar("Item")
Model = TypeVar("Model", bound=Generative | Contrastive)
THUMBNAIL = 96


def load_model(workspace: Workspace, settings: ModelSettings) -> Generative | Contrastive:
    if workspace.adapter or is_generative(settings):
        return Generative(settings, workspace.adapter_folder)
    species = list(species_names(workspace.species_table).values())
    return Contrastive(settings, species, workspace.features)


class BatchCache(Generic[Model]):
    """The feature cache, a batch at a time, so that a kill or a rerun repeats no finished one."""

    def __init__(self, workspace: Workspace, vlm: Model, module: str) -> None:
        """`module` is the name of the one whose code computes the batches."""
        self.vlm = vlm
        self._cache = FeatureCache(workspace.features, vlm.identity, fingerprint(module))

    def once(self, compute: Callable[[], Arrays], *given: object) -> Arrays:
        """`given` is all that decides the result, beside the model."""
        if (found := self._cache.get(key := content_key(*given))) is None:
            self._cache.put(key, found := compute())
        return found

    def in_batches(
        self,
        description: str,
        items: Sequence[Item],
        inputs: Callable[[Sequence[Item]], np.ndarray],
        compute: Callable[[np.ndarray, Sequence[Item]], Arrays],
        *given: object,
    ) -> Arrays:
        def batch(part: Sequence[Item]) -> Arrays:
            found = inputs(part)
            return self.once(lambda: compute(found, part), description, found, part, *given)

        size = self.vlm.settings.batch
        parts = [items[start : start + size] for start in range(0, len(items), size)]
        results = [batch(part) for part in track(parts, len(parts), description)]
        return {key: np.concatenate([result[key] for result in results]) for key in results[0]}


def store_vectors(workspace: Workspace, params: Study) -> None:
    """Show the model each species and some unrelated photos, and store what every layer holds."""
    gallery, vlm = Gallery(workspace, params.gallery), load_model(workspace, params.model)
    image_size = params.model.size
    photos = np.stack([shown(photo, image_size) for photo in unrelated_photos()])
    cache = BatchCache(workspace, vlm, __name__)
    high, low = (
        cache.in_batches(
            f"Encoding {style} pictures",
            gallery.having(style),
            partial(gallery.pixels, style, image_size=image_size),
            partial(lambda names, pictures, _: vlm.hidden_states(pictures, names), names),
            names,
        )
        for style, names in zip(STYLES, (gallery.names, []), strict=True)
    )
    control = cache.in_batches(
        "Encoding photos",
        range(len(photos)),
        lambda rows: photos[rows],
        lambda pictures, _: vlm.hidden_states(pictures),
    )
    states = {"high": high, "low": low, "control": control}
    write_bundle(
        workspace.vlm("vectors/species"),
        {key: found["vectors"] for key, found in states.items()} | {"lens": high["lens"]},
        model=params.model.model_dump(),
        precision=vlm.precision,
        weights=vlm.weights,
        generative=isinstance(vlm, Generative),
        **gallery.facts,
    )


def store_own_vectors(workspace: Workspace, params: VlmParams, name: str) -> None:
    """Store the vectors of one subject of the user's, with a thumbnail of each picture."""
    vlm, vectors, thumbnails = load_model(workspace, params.model), [], []
    for path in files_under([workspace.root / params.own[name]]):
        try:
            content = read_file(path)
            vectors.append(vlm.hidden_states(shown(content, params.model.size)[None])["vectors"][0])
            thumbnails.append(shown(content, THUMBNAIL))
        except UnreadableImage as error:
            print(f"Left out {path.name}: {error}")
    if not vectors:
        raise WhosthatError(f"vlm.own.{name}: {params.own[name]} holds no readable picture.")
    parts = {"vectors": np.stack(vectors), "thumbnails": np.stack(thumbnails)}
    write_bundle(workspace.data(f"vlm/vectors/own-{name}"), parts, name=name)
