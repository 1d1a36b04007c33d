"""Ten answers for each picture, beside ten plain `generate` calls: `vlm_sampling.py [PRECISION]`.

Both get the same tile, and both must write the same number of tokens.
"""

import sys
import time
from pathlib import Path

import torch

from whosthat import system
from whosthat.config.params import load_params
from whosthat.config.vlm import ModelSettings
from whosthat.vlm.gallery import Gallery
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import NAMING
from whosthat.workspace import Workspace

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def plain(vlm, picture, settings):
    length = {"min_new_tokens": settings.tokens, "max_new_tokens": settings.tokens}
    options = {
        "do_sample": True,
        "temperature": settings.temperature,
        "top_k": 0,
        "use_cache": True,
    }
    for _ in range(settings.samples):
        vlm.network.generate(**vlm.picture_prompt(picture, NAMING), **length, **options)


def main(precision="auto"):
    system.keep_freed_memory()
    workspace = Workspace(Path.cwd())
    params = load_params(workspace.params).vlm
    vlm = Generative(ModelSettings(name=MODEL, size=256, precision=precision))
    gallery, settings = Gallery(workspace, params.gallery), params.naming
    names = gallery.names[: params.model.batch]
    pictures = gallery.pixels("high", names, params.model.size)
    vlm.stops.clear()
    for side in (plain, lambda vlm, picture, once: vlm.answer(picture, ["warm-up"], once)):
        side(vlm, pictures[:1], settings.model_copy(update={"samples": 1}))
    baseline = seconds(lambda: plain(vlm, pictures[:1], settings))
    alone = seconds(lambda: vlm.answer(pictures[:1], names[:1], settings))
    batched = seconds(lambda: vlm.answer(pictures, names, settings)) / len(names)
    print(f"{vlm.precision}, {torch.get_num_threads()} threads; seconds for a picture")
    print(f"plain generate: {baseline:.2f}")
    print(f"one picture at a time: {alone:.2f} ({alone / baseline:.1%})")
    print(f"{len(names)} at a time, as in the stage: {batched:.2f} ({batched / baseline:.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
