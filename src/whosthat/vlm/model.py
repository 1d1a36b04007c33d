"""A vision-language model: loading it, prompts for it, and hooks on its residual stream.

Layer 0 is what enters the decoder, and layer N what leaves its Nth block, before any final norm.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from whosthat.config.vlm import ModelSettings
from whosthat.errors import WhosthatError
from whosthat.hardware import choose_device, describe, has_bfloat16
from whosthat.hub import pinned_revision, quiet_transformers
from whosthat.storage import digest_of

# The study's prompts, and the starts of answers that keep a small model from refusing them.
NAMING, NAMING_START = "What is the Pokémon in the image?", "The Pokémon in the image is"
DESCRIBING = "Describe the Pokémon {}."
CREATURE = "Describe the creature in this sentence"
ANY_POKEMON, POKEMON_START = "Visualise any Pokémon. Just tell me the name.", "The Pokémon is"
ANY_ANIMAL, ANIMAL_START = "Visualise any animal. Just tell me the name.", "The animal is a"
Inputs = dict[str, Tensor]
SLOT = "USER_TEXT"


@dataclass(frozen=True)
class Architecture:
    decoder: str  # the module that has `layers` and `norm`
    fit_processor: Callable[[Any, Any, int], None]  # to one tile, of the size that it is given


def _fit_smolvlm(processor: Any, config: Any, image_size: int) -> None:
    processor.image_processor.do_image_splitting = False  # else a sprite becomes 17 tiles
    processor.image_processor.size.longest_edge = image_size
    processor.image_processor.max_image_size = {"longest_edge": image_size}
    processor.image_seq_len = (
        image_size // config.vision_config.patch_size // config.scale_factor
    ) ** 2


def _fit_qwen(processor: Any, config: Any, image_size: int) -> None:
    processor.image_processor.do_resize = False


ARCHITECTURES = {
    "smolvlm": Architecture("model.text_model", _fit_smolvlm),
    "idefics3": Architecture("model.text_model", _fit_smolvlm),
    "qwen3_5": Architecture("model.language_model", _fit_qwen),
}


def _load(name: str, revision: str | None, precision: str) -> tuple[Any, Any]:
    quiet_transformers()
    revision = pinned_revision(name, revision)
    try:
        config = transformers.AutoConfig.from_pretrained(name, revision=revision)
        if config.model_type not in ARCHITECTURES:
            raise WhosthatError(
                f"{name} is a `{config.model_type}` model. Choose from {', '.join(ARCHITECTURES)}."
            )
        network = transformers.AutoModelForImageTextToText.from_pretrained(
            name, revision=revision, dtype=precision
        )
        return network, transformers.AutoProcessor.from_pretrained(name, revision=revision)
    except (OSError, ValueError) as error:
        raise WhosthatError(
            f"could not load {name} ({str(error).splitlines()[0]}). "
            "Check `vlm.model.name` and your connection."
        ) from error


class Vlm:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        native = "bfloat16" if has_bfloat16(self.device) else "float32"
        self.precision = native if settings.precision == "auto" else settings.precision
        print(f"{settings.name}: on {describe(self.device)}, {self.precision}", file=sys.stderr)
        network, self.processor = _load(settings.name, settings.revision, self.precision)
        self.network = network.to(self.device).eval().requires_grad_(False)
        architecture = ARCHITECTURES[network.config.model_type]
        architecture.fit_processor(self.processor, network.config, settings.size)
        self.decoder = network.get_submodule(architecture.decoder)
        self.tokenizer = self.processor.tokenizer
        stops = np.append(network.generation_config.eos_token_id, self.tokenizer.eos_token_id)
        self.stops = {int(token) for token in stops if token is not None}

    @cached_property
    def weights(self) -> str:
        """A digest of a sample of the weights, the same in either precision."""
        samples = [tensor.flatten()[:8].bfloat16().tolist() for tensor in self.network.parameters()]
        return digest_of(samples)

    def require_weights(self, digest: str) -> None:
        """DVC sees only the model's name, and not when a folder or the hub gets new weights."""
        if digest != self.weights:
            raise WhosthatError(
                f"{self.settings.name} has other weights than those that made the vectors. "
                "Run `dvc repro --force --single-item --glob 'vlm-*'`, then `dvc repro`."
            )

    def _chat(self, text: str, with_picture: bool, prefill: str) -> str:
        content = [*[{"type": "image"}] * with_picture, {"type": "text", "text": text}]
        chat = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": content}],
            chat_template=self.processor.chat_template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return chat + (" " if prefill and not chat[-1].isspace() else "") + prefill

    def tokens(self, text: str, markup: bool = False) -> list[int]:
        """Without `markup`, text that looks like a control token stays text."""
        return self.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=not markup
        )

    def picture_prompt(self, pictures: np.ndarray, text: str, prefill: str = "") -> Inputs:
        """A row for each picture. All have one size, so no row is padded."""
        inputs = self.processor(
            text=[self._chat(text, True, prefill)] * len(pictures),
            images=[[torch.tensor(picture).permute(2, 0, 1)] for picture in pictures],
            add_special_tokens=False,
            return_tensors="pt",
        )
        return dict(inputs.to(self.device))

    def text_prompt(self, text: str, prefill: str = "", rows: int = 1) -> tuple[Inputs, slice]:
        """The prompt, and the positions of the user's own tokens in it."""
        before, after = self._chat(SLOT, False, "").split(SLOT)
        space = " " if before.endswith(" ") else ""  # it belongs to the next token
        head, own = self.tokens(before.removesuffix(space), True), self.tokens(space + text)
        tail = self.tokens(after, True)
        tail += self.tokens(prefill if after[-1].isspace() else f" {prefill}") if prefill else []
        ids = torch.tensor([head + own + tail] * rows, device=self.device)
        return {"input_ids": ids}, slice(len(head), len(head) + len(own))


@contextmanager
def watching(vlm: Vlm, note: Callable[[Tensor], None]) -> Iterator[None]:
    """Calls `note` with the states of each layer in turn, as (rows, tokens, width).

    Wrap one forward pass: a hook fires on every pass.
    """
    blocks = vlm.decoder.layers
    with ExitStack() as hooks:
        hooks.enter_context(blocks[0].register_forward_pre_hook(lambda _, given: note(given[0])))
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, __, states: note(states)))
        yield


def require_layer(layer: int, depth: int) -> None:
    if not 1 <= layer <= depth:
        raise WhosthatError(f"the model has layers 1 to {depth}, not {layer}.")


@contextmanager
def adding(vlm: Vlm, layer: int, vectors: Tensor, positions: slice) -> Iterator[None]:
    """Adds one vector to each row, at some positions."""
    require_layer(layer, len(vlm.decoder.layers))

    def add(block: nn.Module, given: Any, states: Tensor) -> Tensor:
        states = states.clone()
        states[:, positions] += vectors.to(states)[:, None]
        return states

    with vlm.decoder.layers[layer - 1].register_forward_hook(add):
        yield
