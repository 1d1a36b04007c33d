"""What the model makes of pictures, and the stages that store their vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from whosthat.cache import Arrays, FeatureCache, content_key
from whosthat.config.vlm import Sampling, VlmParams
from whosthat.data.folders import files_under, read_file
from whosthat.data.ood import unrelated_photos
from whosthat.errors import WhosthatError
from whosthat.fingerprint import fingerprint
from whosthat.imaging.decode import UnreadableImage
from whosthat.storage import write_bundle
from whosthat.system import track
from whosthat.vlm.gallery import STYLES, Gallery, shown
from whosthat.vlm.generate import log_likelihoods, run_prefill, sample
from whosthat.vlm.model import NAMING, NAMING_START, Vlm, watching
from whosthat.workspace import Workspace

Item = TypeVar("Item")
THUMBNAIL = 96


class BatchCache:
    """The feature cache, a batch at a time, so that a kill or a rerun repeats no finished one."""

    def __init__(self, workspace: Workspace, vlm: Vlm, module: str) -> None:
        """`module` is the name of the one whose code computes the batches."""
        weights = [
            content_key(w.cpu().flatten().view(torch.uint8).numpy())
            for w in vlm.network.parameters()
        ]
        text = vlm.processor.chat_template, vlm.tokenizer.get_vocab()
        model = [vlm.settings.size, vlm.device.type, weights, text]
        self.vlm, self._cache = vlm, FeatureCache(workspace.features, model, fingerprint(module))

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


@torch.inference_mode()
def hidden_states(
    vlm: Vlm, pictures: np.ndarray, names: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """In one pass, for each picture and layer: the mean of the image tokens, and the logit lens.

    The lens reads the logit of each name's first token where the name would come. The picture
    precedes the question, so its vectors do not depend on it, and without names there is none.
    """
    inputs = vlm.picture_prompt(pictures, *((NAMING, NAMING_START) if names else ("",)))
    is_image = inputs["input_ids"][0] == vlm.network.config.image_token_id
    firsts = [vlm.tokens(f" {name}")[0] for name in names]
    unembedding, vectors, lens = vlm.network.lm_head.weight[firsts].float(), [], []

    def note(states: Tensor) -> None:
        vectors.append(states[:, is_image].float().mean(dim=1))
        lens.append(vlm.decoder.norm(states[:, -1]).float() @ unembedding.T)

    with watching(vlm, note):
        vlm.network(**inputs, use_cache=False, logits_to_keep=1)
    found = {"vectors": vectors, "lens": lens}
    return {key: torch.stack(layers, dim=1).cpu().numpy() for key, layers in found.items()}


def answer(vlm: Vlm, pictures: np.ndarray, keys: Sequence[str], settings: Sampling) -> np.ndarray:
    return sample(run_prefill(vlm, vlm.picture_prompt(pictures, NAMING)), keys, settings)


def weigh_names(vlm: Vlm, pictures: np.ndarray, names: Sequence[str]) -> np.ndarray:
    return log_likelihoods(
        run_prefill(vlm, vlm.picture_prompt(pictures, NAMING, NAMING_START)), names
    )


def store_vectors(workspace: Workspace, params: VlmParams) -> None:
    """Show the model each species and some unrelated photos, and store what every layer holds."""
    gallery, vlm = Gallery(workspace, params.gallery), Vlm(params.model)
    image_size = params.model.size
    photos = np.stack([shown(photo, image_size) for photo in unrelated_photos()])
    cache = BatchCache(workspace, vlm, __name__)
    high, low = (
        cache.in_batches(
            f"Encoding {style} pictures",
            gallery.having(style),
            partial(gallery.pixels, style, image_size=image_size),
            partial(lambda names, pictures, _: hidden_states(vlm, pictures, names), names),
            names,
        )
        for style, names in zip(STYLES, (gallery.names, []), strict=True)
    )
    control = cache.in_batches(
        "Encoding photos",
        range(len(photos)),
        lambda rows: photos[rows],
        lambda pictures, _: hidden_states(vlm, pictures),
    )
    states = {"high": high, "low": low, "control": control}
    write_bundle(
        workspace.data("vlm/vectors/species"),
        {key: found["vectors"] for key, found in states.items()} | {"lens": high["lens"]},
        model=params.model.model_dump(),
        precision=vlm.precision,
        weights=vlm.weights,
        **gallery.facts,
    )


def store_own_vectors(workspace: Workspace, params: VlmParams, name: str) -> None:
    """Store the vectors of one subject of the user's, with a thumbnail of each picture."""
    vlm, vectors, thumbnails = Vlm(params.model), [], []
    for path in files_under([workspace.root / params.own[name]]):
        try:
            content = read_file(path)
            vectors.append(
                hidden_states(vlm, shown(content, params.model.size)[None])["vectors"][0]
            )
            thumbnails.append(shown(content, THUMBNAIL))
        except UnreadableImage as error:
            print(f"Left out {path.name}: {error}")
    if not vectors:
        raise WhosthatError(f"vlm.own.{name}: {params.own[name]} holds no readable picture.")
    parts = {"vectors": np.stack(vectors), "thumbnails": np.stack(thumbnails)}
    write_bundle(workspace.data(f"vlm/vectors/own-{name}"), parts, name=name)
