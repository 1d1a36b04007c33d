"""What differs between model families. A new one is an entry in `ARCHITECTURES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Architecture:
    decoder: str  # the module that has `layers` and `norm`
    fit_processor: Callable[[Any, Any, int], None]  # to one tile, of the side that it is given


def _fit_smolvlm(processor: Any, config: Any, side: int) -> None:
    processor.image_processor.do_image_splitting = False  # else a sprite becomes 17 tiles
    processor.image_processor.size.longest_edge = side
    processor.image_processor.max_image_size = {"longest_edge": side}
    processor.image_seq_len = (side // config.vision_config.patch_size // config.scale_factor) ** 2


def _fit_qwen(processor: Any, config: Any, side: int) -> None:
    processor.image_processor.do_resize = False


ARCHITECTURES = {
    "smolvlm": Architecture("model.text_model", _fit_smolvlm),
    "idefics3": Architecture("model.text_model", _fit_smolvlm),
    "qwen3_5": Architecture("model.language_model", _fit_qwen),
}
