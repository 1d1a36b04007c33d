import pytest
import timm
import torch
from torch.nn import functional

from whosthat.hardware import has_bfloat16
from whosthat.models.bfloat16 import quick_kernels
from whosthat.models.encoding import InBfloat16

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not has_bfloat16(CPU), reason="the processor lacks bfloat16")


@pytest.mark.parametrize("name", ["test_vit", "test_vit3", "test_convnext"])
def test_features_agree_with_float32_even_after_the_weights_change(name):
    images, network = torch.randn(3, 3, 160, 160), timm.create_model(name, num_classes=0).eval()
    quick = InBfloat16(network)
    for seed in (0, 1):
        torch.manual_seed(seed)
        network.load_state_dict(timm.create_model(name, num_classes=0).state_dict())
        assert functional.cosine_similarity(quick(images), network(images)).min() > 0.999


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": 0.7}, {"is_causal": True}, {"attn_mask": torch.eye(9, dtype=torch.bool)}],
)
def test_attention_keeps_its_options(options):
    tokens = torch.randn(3, 2, 4, 9, 16, generator=torch.Generator().manual_seed(0))
    with quick_kernels(CPU):
        found = functional.scaled_dot_product_attention(*tokens, **options)
    torch.testing.assert_close(found, functional.scaled_dot_product_attention(*tokens, **options))
