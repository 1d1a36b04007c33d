"""Which commit of a model on Hugging Face is downloaded. A branch can move, so none is used."""

import sys
from functools import cache
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url

REVISIONS = {
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": "4cde9d208e19519c36917aa170fffc7e381aa0ad",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}


@cache
def pinned_revision(name: str, revision: str | None) -> str | None:
    """That of params.yaml, or else ours. Failing both, the newest, with the line that pins it."""
    if Path(name).is_dir():
        return None
    if revision := revision or REVISIONS.get(name):
        return revision
    try:
        revision = get_hf_file_metadata(hf_hub_url(name, "config.json")).commit_hash
    except Exception:  # offline or unknown: the loader finds a cached copy, or says what is wrong
        return None
    print(f"{name} is not pinned. Add `revision: {revision}` beside it.", file=sys.stderr)
    return revision
