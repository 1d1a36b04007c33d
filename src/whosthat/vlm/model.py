"""A vision-language model: loading it, prompts for it, and hooks on its residual stream.

Layer 0 is what enters the decoder, and layer N what leaves its Nth block, before any final norm.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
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


CONTRASTIVE = "siglip"


@contextmanager
def _loading(name: str) -> Iterator[None]:
    quiet_transformers()
    try:
        yield
    except (OSError, ValueError) as error:
        raise WhosthatError(
            f"could not load {name} ({str(error).splitlines()[0]}). "
            "Check `vlm.model.name` and your connection."
        ) from error


def is_generative(settings: ModelSettings) -> bool:
    with _loading(name := settings.name):
        revision = pinned_revision(name, settings.revision)
        kind = transformers.AutoConfig.from_pretrained(name, revision=revision).model_type
    if kind not in (kinds := [*ARCHITECTURES, CONTRASTIVE]):
        raise WhosthatError(f"{name} is a `{kind}` model. Choose from {', '.join(kinds)}.")
    return kind in ARCHITECTURES


def placement(settings: ModelSettings) -> tuple[torch.device, str]:
    device = choose_device(settings.device)
    native = "bfloat16" if has_bfloat16(device) else "float32"
    precision = native if settings.precision == "auto" else settings.precision
    print(f"{settings.name}: on {describe(device)}, {precision}", file=sys.stderr)
    return device, precision


def weights_sample(network: nn.Module) -> str:
    """A digest of a few of the weights, the same in either precision."""
    return digest_of([each.flatten()[:8].bfloat16().tolist() for each in network.parameters()])


def require_weights(name: str, found: str, wanted: str) -> None:
    """DVC sees only the model's name, and not when a folder or the hub gets new weights."""
    if found != wanted:
        raise WhosthatError(
            f"{name} has other weights than those that made the vectors. "
            "Run `dvc repro --force --single-item --glob 'vlm-*'`, then `dvc repro`."
        )


class _Entered(Exception):
    """Ends a forward pass at the decoder."""


@dataclass(frozen=True)
class DecoderInputs:
    states: Tensor  # (rows, tokens, width)
    positions: Tensor  # (1, tokens), or for Qwen (axes, 1, tokens)
    picture: slice  # its tokens

    def showing(self, pictures: Tensor) -> "DecoderInputs":
        """The same prompt around other pictures' tokens."""
        text = self.states[:1].expand(len(pictures), -1, -1)
        parts = text[:, : self.picture.start], pictures.to(text), text[:, self.picture.stop :]
        return replace(self, states=torch.cat(parts, dim=1))

    def followed_by(self, states: Tensor) -> "DecoderInputs":
        steps = 1 + torch.arange(states.shape[1], device=states.device)
        positions = torch.cat([self.positions, self.positions[..., -1:] + steps], dim=-1)
        return DecoderInputs(torch.cat([self.states, states], dim=1), positions, self.picture)


class Vlm:
    """A model that writes its answers."""

    def __init__(self, settings: ModelSettings) -> None:
        name, revision = settings.name, pinned_revision(settings.name, settings.revision)
        if not is_generative(settings):
            raise WhosthatError(f"{name} writes no text. Name a SmolVLM or Qwen3.5 model.")
        if settings.size % 64:
            raise WhosthatError(f"{name} takes multiples of 64 as its size, not {settings.size}.")
        self.settings, (self.device, self.precision) = settings, placement(settings)
        with _loading(name):
            network = transformers.AutoModelForImageTextToText.from_pretrained(
                name, revision=revision, dtype=self.precision
            )
            self.processor = transformers.AutoProcessor.from_pretrained(name, revision=revision)
        self.weights = weights_sample(network)
        self.network = network.to(self.device).eval().requires_grad_(False)
        architecture = ARCHITECTURES[network.config.model_type]
        architecture.fit_processor(self.processor, network.config, settings.size)
        self.decoder: Any = network.get_submodule(architecture.decoder)
        self.tokenizer = self.processor.tokenizer
        stops = np.append(network.generation_config.eos_token_id, self.tokenizer.eos_token_id)
        self.stops = {int(token) for token in stops if token is not None}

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

    def reply(self, text: str) -> list[int]:
        """Its tokens at the start of an answer."""
        return self.tokens(self._chat("", False, text).removeprefix(self._chat("", False, "")))

    def first_tokens(self, names: Iterable[str]) -> list[int]:
        return [self.tokens(f" {name}")[0] for name in names]

    def decoder_inputs(self, pictures: np.ndarray, text: str, prefill: str = "") -> DecoderInputs:
        """The prompt as it enters the decoder, so that a picture is encoded only once."""
        inputs, given = self.picture_prompt(pictures, text, prefill), dict[str, Any]()

        def stop(module: nn.Module, _: Any, keywords: dict[str, Any]) -> None:
            given.update(keywords)
            raise _Entered

        hook = self.decoder.register_forward_pre_hook(stop, with_kwargs=True)
        with hook, suppress(_Entered), torch.no_grad():
            self.network(**inputs, use_cache=False)
        ids = inputs["input_ids"][0]
        places = torch.nonzero(ids == self.network.config.image_token_id).flatten().tolist()
        if (positions := given["position_ids"]) is None:
            positions = torch.arange(len(ids), device=self.device)[None]
        picture = slice(places[0], places[-1] + 1)
        return DecoderInputs(given["inputs_embeds"], positions[..., :1, :], picture)

    def decoded(self, inputs: DecoderInputs) -> Tensor:
        """The last states, after the final norm, as (rows, tokens, width)."""
        positions = inputs.positions.expand(*inputs.positions.shape[:-2], *inputs.states.shape[:2])
        found = self.decoder(inputs_embeds=inputs.states, position_ids=positions, use_cache=False)
        return found.last_hidden_state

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
