"""Vectors that need no language model: raw pixels, and DINOv2 with a layer for each block."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from whosthat.config.training import Recipe
from whosthat.config.vlm import Study
from whosthat.data.ood import unrelated_photos
from whosthat.hardware import choose_device
from whosthat.imaging.preprocess import to_input
from whosthat.models.backbone import describe_backbone
from whosthat.models.encoding import CachedEncoder, in_precision
from whosthat.models.pretrained import backbone_classifier
from whosthat.storage import write_bundle
from whosthat.vlm.gallery import STYLES, Gallery
from whosthat.vlm.space import shown
from whosthat.workspace import Workspace

PIXEL_SIZE, DEPTH = 32, 12


def _pixels(pictures: np.ndarray) -> np.ndarray:
    return to_input(pictures).reshape(len(pictures), 1, -1)


def _summaries(encoder: CachedEncoder, pictures: np.ndarray) -> np.ndarray:
    return encoder(to_input(pictures)).reshape(len(pictures), DEPTH, -1)


def baselines(workspace: Workspace) -> dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]]:
    """The size of the pictures that each takes, and what makes vectors of them."""
    spec = describe_backbone(recipe := Recipe(model="dinov2", cpu_bfloat16=True))
    model = backbone_classifier("dinov2", spec, 1, 3, pretrained=True)
    model.to(choose_device("cpu")).to(memory_format=torch.channels_last)
    dinov2 = CachedEncoder(in_precision(model.encoder, recipe), workspace.features)
    return {"pixels": (PIXEL_SIZE, _pixels), "dinov2": (spec.size, partial(_summaries, dinov2))}


def store_baselines(workspace: Workspace, params: Study) -> None:
    """The same pictures as raw pixels, and as DINOv2 sees them."""
    gallery, parts = Gallery(workspace, params.gallery), dict[str, np.ndarray]()
    for name, (image_size, encode) in baselines(workspace).items():
        pictures = {
            style: gallery.pixels(style, gallery.having(style), image_size) for style in STYLES
        }
        pictures["control"] = np.stack([shown(photo, image_size) for photo in unrelated_photos()])
        parts |= {f"{name}.{key}": encode(pixels) for key, pixels in pictures.items()}
    write_bundle(workspace.vlm("baselines"), parts, **gallery.facts)
