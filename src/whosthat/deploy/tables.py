"""A scout's ONNX file holds its classes in tables that can grow.

They are traced as inputs, so that no shape in the graph depends on their length, and then stored.
"""

from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from whosthat.deploy.runtime import INPUT, OUTPUT
from whosthat.models.assisted import Assisted


class OpenTables(nn.Module):
    def __init__(self, model: Assisted) -> None:
        super().__init__()
        # Copies, since an input that is also a buffer would have its length fixed.
        self.model, self.tables = model, {n: table.clone() for n, table in model.tables().items()}

    def signature(self, example: Tensor, batch: dict[int, torch.export.Dim]) -> dict[str, Any]:
        """Arguments for `torch.onnx.export`."""
        classes, templates = torch.export.Dim("classes"), torch.export.Dim("templates")
        lengths = [{0: classes if name == "prototypes" else templates} for name in self.tables]
        return {
            "args": (example, list(self.tables.values())),
            "input_names": [INPUT, *self.tables],
            "output_names": [OUTPUT, "embedding", *(["reference"] if self.model.matcher else [])],
            "dynamic_shapes": (batch, lengths),
        }

    def forward(self, images: Tensor, tables: list[Tensor]) -> tuple[Tensor, ...]:
        model, embedding = self.model, self.model.embed(images)
        logits = model.logits(images, embedding, dict(zip(self.tables, tables, strict=True)))
        return logits, embedding, *([model.matcher.reference_of(images)] if model.matcher else [])

    def close(self, graph: onnx.GraphProto) -> None:
        """One input and one output are left. Enrolment finds the other outputs by their names."""
        del graph.input[1:], graph.output[1:]
        for name, table in self.tables.items():
            graph.initializer.append(numpy_helper.from_array(table.numpy(), name))
        graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(self.tables["prototypes"])
