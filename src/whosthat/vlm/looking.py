"""What the model makes of a batch of pictures: vectors, answers, and the likelihood of names."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from whosthat.config.vlm import Sampling
from whosthat.vlm.branches import read
from whosthat.vlm.hooks import watching
from whosthat.vlm.likelihood import log_likelihoods
from whosthat.vlm.model import Vlm
from whosthat.vlm.prompts import NAMING, NAMING_START
from whosthat.vlm.sampling import sample


@torch.inference_mode()
def look(vlm: Vlm, pictures: np.ndarray, names: Sequence[str] = ()) -> dict[str, np.ndarray]:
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
    return sample(read(vlm, vlm.picture_prompt(pictures, NAMING)), keys, settings)


def weigh_names(vlm: Vlm, pictures: np.ndarray, names: Sequence[str]) -> np.ndarray:
    return log_likelihoods(read(vlm, vlm.picture_prompt(pictures, NAMING, NAMING_START)), names)
