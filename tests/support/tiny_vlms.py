"""Tiny, randomly initialised models of the two architectures, with tokenizers of their own."""

import torch
import transformers as hf
from ruamel.yaml import YAML
from tokenizers import ByteLevelBPETokenizer

from support.project import REPOSITORY

SMOL = {
    "image_token": "<image>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
    "eos_token": "<end_of_utterance>",
}
QWEN = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
    "eos_token": "<|im_end|>",
}
PARTS = "{% for part in messages[0].content %}{{ part.text if part.type == 'text' else 'PICTURE' }}"
PARTS += "{% endfor %}"
SMOL_CHAT = f"User: {PARTS.replace('PICTURE', '<image>')}<end_of_utterance>\nAssistant:"
QWEN_CHAT = (
    f"user\n{PARTS.replace('PICTURE', '<|vision_start|><|image_pad|><|vision_end|>')}<|im_end|>\n"
    "assistant\n{{ '<think></think>\n' if enable_thinking is false else '<think>' }}"
)
# Large weights, so that a wrong position or a stale cache changes the logits plainly.
DECODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "head_dim": 32}
DECODER |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}


def _tokenizer(special):
    pieces = ByteLevelBPETokenizer()
    words = ["The Pokémon in the image is a Bulbasaur Ivysaur Charmander Charmeleon Mew Mew"]
    pieces.train_from_iterator(words, 330, 1, False, list(special.values()))
    extra = {key: token for key, token in special.items() if key != "eos_token"}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        eos_token=special["eos_token"],
        extra_special_tokens=extra,
    )


def smolvlm():
    tokenizer = _tokenizer(SMOL)
    vision = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "patch_size": 16, "image_size": 128}
    config = hf.SmolVLMConfig(
        vision_config=vision | {"initializer_range": 0.2},
        text_config=DECODER | {"model_type": "llama", "vocab_size": len(tokenizer)},
        image_token_id=tokenizer.image_token_id,
        scale_factor=2,
        pad_token_id=0,
    )
    parts = hf.SmolVLMImageProcessor(), tokenizer, hf.SmolVLMVideoProcessor()
    return config, hf.SmolVLMProcessor(*parts, chat_template=SMOL_CHAT)


def qwen3_5():
    """Three layers of linear attention and one of full attention, as in the real model."""
    tokenizer = _tokenizer(QWEN)
    linear = {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
    linear |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2}
    config = hf.Qwen3_5Config(
        text_config=DECODER | linear | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config=vision | {"out_hidden_size": 32, "initializer_range": 0.2},
        **{f"{key}_id": getattr(tokenizer, f"{key}_id") for key in QWEN if key != "eos_token"},
    )
    parts = hf.Qwen2VLImageProcessor(patch_size=16), tokenizer, hf.Qwen3VLVideoProcessor()
    return config, hf.Qwen3VLProcessor(*parts, chat_template=QWEN_CHAT)


def save_tiny(architecture, folder):
    config, processor = {"smolvlm": smolvlm, "qwen3_5": qwen3_5}[architecture]()
    torch.manual_seed(0)
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)


def small_section(model):
    """The parameters for Qwen, cut down to twelve shapes."""
    section = YAML(typ="safe").load(REPOSITORY / "pipelines/vlm-qwen/params.yaml")["vlm"]
    section["model"] |= {"name": str(model), "size": 64, "precision": "float32"}
    section["gallery"] = {"species": 12, "high": "dream-world", "low": "animated-front"}
    section["retrieval"] = {"reported": 6, "layer": 3}
    section["naming"] |= {"tokens": 4}
    section["steering"] |= {"layers": [3], "strengths": [1, 2], "tokens": 3}
    return section | {"own": {"cat": "cat"}}


def save_tiny_siglip(folder):
    tokenizer, sizes = (
        _tokenizer({"eos_token": "</s>"}),
        {"hidden_size": 32, "intermediate_size": 64},
    )
    tokenizer.pad_token, sizes = "</s>", sizes | {"num_hidden_layers": 2, "num_attention_heads": 2}
    text = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    torch.manual_seed(0)
    config = hf.SiglipConfig(text_config=sizes | text, vision_config=sizes | {"image_size": 64})
    for part in (hf.SiglipModel(config), tokenizer, hf.SiglipImageProcessor()):
        part.save_pretrained(folder)
