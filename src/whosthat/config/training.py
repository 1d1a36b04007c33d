"""Parameters of one training run."""

from typing import Annotated, Literal

from pydantic import Field

from whosthat.config.base import InNameOrder, Name, Section, Seed, Share


class Augmentation(Section):
    """Largest change in either direction. Lengths are shares of the image's side."""

    scale: float = Field(default=0, ge=0, lt=1)
    aspect: float = Field(default=0, ge=0, lt=1)
    shift: Share = 0
    rotation: float = Field(default=0, ge=0)  # radians
    shear: Share = 0
    warp: Share = 0
    mirror: bool = False
    grain: Share = 0
    # Share of each batch that is only mirrored, since a familiar outline comes back unmoved.
    unmoved: Share = 0
    # Share of the clean images in each batch that gets fresh noise, by tier.
    noise: Annotated[dict[Name, Share], InNameOrder] = Field(default_factory=dict)


class Recipe(Section):
    model: str
    pretrained: bool = False
    seed: Seed = 0
    epochs: int = Field(1, ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)  # by default, one pass over the images
    batch_size: int = Field(128, ge=2)
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    warmup: Share = 0.1
    label_smoothing: Share = 0
    clip_gradients: float | None = Field(None, gt=0)
    balanced: bool = False
    stored_noise: list[Name] = Field(default_factory=list)
    augment: Augmentation = Augmentation()
    validate_on: list[Name] = Field(["familiar-moderate", "withheld-clean"], min_length=1)
    keep: Literal["highest-accuracy", "lowest-familiar-loss"] = "highest-accuracy"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    processes: int = Field(1, ge=1)
