"""8-bit dense layers, on the huge activations that pretrained transformers have."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from whosthat.deploy.predictor import INPUT
from whosthat.deploy.quantise import in_dynamic_int8


@pytest.mark.parametrize(("width", "huge"), [(64, np.s_[..., 3]), (256, np.s_[:, 0])])
def test_a_huge_channel_or_token_leaves_the_others_their_precision(width, huge):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(width, 128)).astype(np.float32)
    tokens = rng.random((8, 20, width), np.float32)
    tokens[huge] += 300
    weights[3] /= 300
    graph = helper.make_graph(
        [helper.make_node("MatMul", [INPUT, "weights"], ["out"])],
        "layer",
        [helper.make_tensor_value_info(INPUT, 1, ["batch", 20, width])],
        [helper.make_empty_tensor_value_info("out")],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    in_dynamic_int8(model, list(model.graph.node), tokens[:4])
    assert "weights" not in [entry.name for entry in model.graph.initializer]
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {INPUT: tokens[4:]}
    )
    expected = tokens[4:] @ weights
    assert (found - expected)[:, 1:].std() < 0.03 * expected[:, 1:].std()
