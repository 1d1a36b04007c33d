"""Loading models from Hugging Face, each at one commit. A branch can move, so none is used."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_url

from whosthat.errors import WhosthatError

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


@contextmanager
def explaining(action: str) -> Iterator[None]:
    try:
        yield
    except WhosthatError:
        raise
    except Exception as error:  # these libraries and the hub client have no common exception
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise WhosthatError(f"could not {action}: {reason}") from error


def quiet_transformers() -> Any:
    import transformers  # takes seconds, as timm does, and most runs need neither

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
