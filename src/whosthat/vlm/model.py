"""A vision-language model, and prompts for it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from whosthat.config.vlm import ModelSettings
from whosthat.errors import WhosthatError
from whosthat.records.files import digest_of
from whosthat.vlm.architectures import ARCHITECTURES

Inputs = dict[str, Tensor]
SLOT = "USER_TEXT"


def _device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise WhosthatError("there is no GPU. Set `vlm.model.device: cpu`.")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")


def _precision(wanted: str, device: torch.device) -> str:
    """Where the processor only emulates bfloat16, it is many times slower than float32."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if native else "float32"


def _load(name: str, precision: str) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        if config.model_type not in ARCHITECTURES:
            raise WhosthatError(
                f"{name} is a `{config.model_type}` model. Choose from {', '.join(ARCHITECTURES)}."
            )
        network = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=precision)
        return network, transformers.AutoProcessor.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise WhosthatError(
            f"could not load {name} ({str(error).splitlines()[0]}). "
            "Check `vlm.model.name` and your connection."
        ) from error


class Vlm:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.device = settings, _device(settings.device)
        self.precision = _precision(settings.precision, self.device)
        network, self.processor = _load(settings.name, self.precision)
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
