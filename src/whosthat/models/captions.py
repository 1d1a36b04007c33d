"""A contrastive model's vectors for captions, from its text tower or from the feature cache."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from whosthat.cache import FeatureCache, content_key
from whosthat.errors import WhosthatError
from whosthat.fingerprint import fingerprint
from whosthat.hardware import Hardware
from whosthat.hub import explaining, quiet_transformers
from whosthat.models.bfloat16 import quick_kernels
from whosthat.models.names import TextEncoder
from whosthat.system import track

TOKENS, BATCH = 64, 32  # SigLIP reads its last token, so it needs the padding that it trained with


def text_encoder(name: str, revision: str | None, hardware: Hardware, root: Path) -> TextEncoder:
    """It gives a unit vector for each caption."""
    stored = FeatureCache(root, name, revision, str(hardware.half), fingerprint(__name__))
    kernels = quick_kernels(hardware.device) if hardware.half else nullcontext()

    @cache
    def tower() -> tuple[Any, Any]:
        library = quiet_transformers()
        with explaining(f"load the text tower of `{name}`"):
            whole = library.AutoConfig.from_pretrained(name, revision=revision)
            if whole.model_type != "siglip":
                raise WhosthatError(f"`names` needs a SigLIP model, and `{name}` is none.")
            network = library.SiglipTextModel.from_pretrained(
                name, revision=revision, dtype=hardware.half or torch.float32
            )
            tokenizer = library.AutoTokenizer.from_pretrained(name, revision=revision)
        return network.to(hardware.device).eval(), tokenizer

    @torch.no_grad()
    def encode_batch(captions: list[str]) -> Tensor:
        network, tokenizer = tower()
        options = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
        tokens = tokenizer(captions, return_tensors="pt", **options)["input_ids"]
        with kernels:
            vectors = network(tokens.to(hardware.device)).pooler_output
        return functional.normalize(vectors.float()).cpu()

    def encode(captions: list[str]) -> Tensor:
        # Weights in a folder have no revision, and may have changed.
        if revision and (entry := stored.get(content_key(captions))):
            return torch.from_numpy(entry["vectors"])
        starts = range(0, len(captions), BATCH)
        batches = (encode_batch(captions[start : start + BATCH]) for start in starts)
        vectors = torch.cat([*track(batches, len(starts), "Reading names")])
        stored.put(content_key(captions), {"vectors": vectors.numpy()})
        return vectors

    return encode
