"""The baseline that learns nothing: nearest reference, or its mirror image, by correlation."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Correlations differ by hundredths; this spreads them into usable logits.
SHARPNESS = 100.0


def _halved(images: Tensor) -> Tensor:
    """Half the resolution scores as well on validation data, in a quarter of the time."""
    return functional.avg_pool2d(images, 2)


def _normalised(images: Tensor) -> Tensor:
    flat = images.flatten(1)
    return functional.normalize(flat - flat.mean(dim=1, keepdim=True), dim=1)


class Template(nn.Module):
    references: Tensor
    targets: Tensor
    unit_references: Tensor

    def __init__(self, classes: int, side: int) -> None:
        super().__init__()
        self.classes = classes
        self._store(torch.empty(0, 1, side // 2, side // 2), torch.empty(0, dtype=torch.long))

    def _store(self, references: Tensor, targets: Tensor) -> None:
        self.register_buffer("references", references.to(torch.int8))
        self.register_buffer("targets", targets)
        self.register_buffer("unit_references", _normalised(references.float()), persistent=False)

    def remember(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        self._store(torch.cat([(_halved(batch) * 127).round() for batch in batches]), targets)

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        self._store(state_dict["references"], state_dict["targets"])
        return super().load_state_dict(state_dict, *args, **kwargs)

    def forward(self, images: Tensor) -> Tensor:
        images = _halved(images)
        correlations = torch.maximum(
            _normalised(images) @ self.unit_references.T,
            _normalised(images.flip(-1)) @ self.unit_references.T,
        )  # (batch, references)
        best = correlations.new_full((images.shape[0], self.classes), -1.0)
        owners = self.targets.expand_as(correlations)
        return SHARPNESS * best.scatter_reduce(1, owners, correlations, "amax")
