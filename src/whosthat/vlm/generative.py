"""What the stages ask of a model that writes its answers, with or without an adapter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from whosthat.cache import Arrays, content_key
from whosthat.config.vlm import ModelSettings, Sampling
from whosthat.storage import Bundle, digest_of
from whosthat.vlm.adapters import merge_adapter
from whosthat.vlm.generate import log_likelihoods, run_prefill, sample
from whosthat.vlm.model import NAMING, NAMING_START, Vlm, watching


class Generative(Vlm):
    def __init__(self, settings: ModelSettings, adapter: Path | None = None) -> None:
        super().__init__(settings)
        if adapter:
            merge_adapter(self, bundle := Bundle(adapter))
            self.weights = digest_of([self.weights, bundle.facts["digest"]])

    @property
    def identity(self) -> list[object]:
        """All that decides its results."""
        tensors = (each.cpu().flatten().view(torch.uint8) for each in self.network.parameters())
        text = self.processor.chat_template, self.tokenizer.get_vocab()
        weights = [content_key(tensor.numpy()) for tensor in tensors]
        return [self.settings.size, self.device.type, weights, text]

    @torch.inference_mode()
    def hidden_states(self, pictures: np.ndarray, names: Sequence[str] = ()) -> Arrays:
        """For each picture and layer: the mean of the image tokens, and the logit lens.

        The lens reads the logit of each name's first token where the name would come. The picture
        precedes the question, so its vectors do not depend on it, and without names there is none.
        """
        inputs = self.picture_prompt(pictures, *((NAMING, NAMING_START) if names else ("",)))
        is_image = inputs["input_ids"][0] == self.network.config.image_token_id
        firsts = self.first_tokens(names)
        unembedding, vectors, lens = self.network.lm_head.weight[firsts].float(), [], []

        def note(states: Tensor) -> None:
            vectors.append(states[:, is_image].float().mean(dim=1))
            lens.append(self.decoder.norm(states[:, -1]).float() @ unembedding.T)

        with watching(self, note):
            self.network(**inputs, use_cache=False, logits_to_keep=1)
        found = {"vectors": vectors, "lens": lens}
        return {key: torch.stack(layers, dim=1).cpu().numpy() for key, layers in found.items()}

    def answer(self, pictures: np.ndarray, keys: Sequence[str], settings: Sampling) -> np.ndarray:
        return sample(run_prefill(self, self.picture_prompt(pictures, NAMING)), keys, settings)

    def weigh_names(self, pictures: np.ndarray, names: Sequence[str]) -> np.ndarray:
        start = run_prefill(self, self.picture_prompt(pictures, NAMING, NAMING_START))
        return log_likelihoods(start, names)
