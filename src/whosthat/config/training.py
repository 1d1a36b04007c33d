"""Parameters of one training run."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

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
    """What the runs of both tasks share."""

    model: str
    pretrained: bool = False
    seed: Seed = 0
    epochs: int = Field(1, ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)  # by default, one pass over the images
    batch_size: int = Field(128, ge=2)
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    muon_lr: float | None = Field(None, gt=0)  # with it, Muon trains the inner weight matrices
    muon_decay: float = Field(default=0, ge=0)
    warmup: Share = 0.1
    label_smoothing: Share = 0
    clip_gradients: float | None = Field(None, gt=0)
    balanced: bool = False
    patience: int | None = Field(None, ge=1)  # epochs without a better one, before it stops
    lr_patience: int | None = Field(None, ge=1)  # the same, before the rate falls; else a cosine
    augment: Augmentation = Augmentation()
    validate_on: list[Name]
    keep: str
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cpu_bfloat16: bool = False  # where the processor has it; a GPU always mixes precisions
    ridge: float = Field(1, gt=0)  # for `dinov2` alone
    processes: int = Field(1, ge=1)

    @property
    def deciding_sets(self) -> list[str]:
        """The validation sets that choose the epoch. A leaked one does so only if asked to."""
        if self.keep == "highest-accuracy":
            return [name for name in self.validate_on if not name.endswith("-leaked")]
        return [name for name in self.validate_on if name.startswith(self.keep.split("-")[1])]

    @property
    def extra_tiers(self) -> list[str]:
        """The stored images that join the clean ones."""
        return []


class SilhouetteRecipe(Recipe):
    stored_noise: list[Name] = Field(default_factory=list)
    validate_on: list[Name] = Field(["familiar-moderate", "withheld-clean"], min_length=1)
    keep: Literal["highest-accuracy", "lowest-familiar-loss"] = "highest-accuracy"
    # For the `scout` models alone.
    views: Literal[1, 2, 4] = 1
    templates: bool = False

    @property
    def extra_tiers(self) -> list[str]:
        return self.stored_noise

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        if (self.views > 1 or self.templates) and not self.model.startswith("scout"):
            raise ValueError("`views` and `templates` are for the `scout` models alone")
        if self.model != "dinov2" and self.ridge != 1:
            raise ValueError("`ridge` is for `dinov2` alone")
        if self.model == "dinov2" and self.augment != Augmentation():
            raise ValueError("`dinov2` sees each picture once, and so takes no `augment`")
        return self


class ColourRecipe(Recipe):
    task: Literal["colour"] = "colour"
    size: int = Field(ge=16, le=1024)
    trim: bool = False
    extra: bool = False
    validate_on: list[Name] = Field(["unseen"], min_length=1)
    keep: Literal["highest-accuracy", "lowest-unseen-loss", "lowest-copied-loss"] = (
        "highest-accuracy"
    )
    # For `dinov2` alone.
    tune_blocks: int = Field(0, ge=0, le=12)
    patch_share: float = Field(1, gt=0, le=1)

    @property
    def extra_tiers(self) -> list[str]:
        return ["extra"] if self.extra else []

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        if self.model != "dinov2":
            if (self.ridge, self.tune_blocks, self.patch_share) != (1, 0, 1):
                raise ValueError("`ridge`, `tune_blocks` and `patch_share` are for `dinov2` alone")
        elif self.size % 14:
            raise ValueError(f"`dinov2` takes multiples of 14 as its `size`, not {self.size}")
        elif self.augment != Augmentation():
            raise ValueError("`dinov2` sees each picture once, and so takes no `augment`")
        return self


RECIPES: dict[str, type[Recipe]] = {"silhouette": SilhouetteRecipe, "colour": ColourRecipe}
