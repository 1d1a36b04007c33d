"""Parameters of one training run."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, model_validator

from whosthat.config.base import Device, InNameOrder, Name, Revision, Section, Seed, Share

TEMPLATE_MODELS = ("template", "matcher")  # they have no network
OWN_MODELS = {
    "silhouette": [*TEMPLATE_MODELS, "cnn", "vit", "swift", "scout-small", "scout", "scout-large"],
    "colour": ["shallow", "shallow-grey", "shallow-binary"],
}

TRAINING_KEYS = {
    *("epochs", "steps_per_epoch", "batch_size", "lr", "weight_decay", "muon_lr", "muon_decay"),
    *("warmup", "label_smoothing", "clip_gradients", "balanced", "patience", "lr_patience"),
    *("augment", "keep", "processes", "prototypes", "head_lr", "fixed", "refit_epochs"),
    *("early_size", "early_epochs"),
}
Prompt = Annotated[str, StringConstraints(pattern=r"\{\}")]


def is_backbone(model: str) -> bool:
    return not any(model in names for names in OWN_MODELS.values())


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
    # Share of each batch that shows no species, and teaches the network to favour none.
    outliers: float = Field(default=0, ge=0, le=0.5)


class Recipe(Section):
    """One run. `check` says which keys suit which task and model."""

    task: Literal["silhouette", "colour"] = "silhouette"
    model: str = Field(min_length=1)
    seed: Seed = 0
    # For backbones.
    pretrained: bool = False
    revision: Revision | None = None
    frozen: bool = False
    ridge: float = Field(default=1, gt=0)
    kernel: bool = False  # kernel ridge in place of the linear head, unless blocks are tuned
    tune_blocks: int = Field(default=0, ge=0)
    patch_share: float = Field(default=1, gt=0, le=1)
    size: int | None = Field(default=None, ge=16, le=1024)
    names: list[Prompt] = Field(default_factory=list)  # captions, with {} for a class's name
    picture_weight: float = Field(default=0.1, ge=0)  # beside that of the name, which is 1
    prototypes: bool = False  # a scout's head, in place of a linear one
    head_lr: float | None = Field(default=None, gt=0)
    fixed: list[str] = Field(default_factory=list)  # weights with one of these in their name
    early_size: int | None = Field(default=None, ge=16)  # a cheaper size, for `early_epochs`
    early_epochs: int = Field(default=0, ge=0)
    # For gradient descent.
    epochs: int = Field(default=1, ge=1)
    steps_per_epoch: int | None = Field(default=None, ge=1)  # by default, one pass over the images
    batch_size: int = Field(default=128, ge=2)
    lr: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    muon_lr: float | None = Field(
        default=None, gt=0
    )  # with it, Muon trains the inner weight matrices
    muon_decay: float = Field(default=0, ge=0)
    warmup: Share = 0.1
    label_smoothing: Share = 0
    clip_gradients: float | None = Field(default=None, gt=0)
    balanced: bool = False
    patience: int | None = Field(default=None, ge=1)  # epochs without a better one, before it stops
    lr_patience: int | None = Field(
        default=None, ge=1
    )  # the same, before the rate falls; else a cosine
    augment: Augmentation = Augmentation()
    refit_epochs: int | None = Field(default=None, ge=1)  # from the run's weights, and not anew
    validate_on: list[Name] = Field(default=["familiar-moderate", "withheld-clean"], min_length=1)
    keep: Literal[
        "highest-accuracy", "lowest-familiar-loss", "lowest-unseen-loss", "lowest-copied-loss"
    ] = "highest-accuracy"
    device: Device = "auto"
    cpu_bfloat16: bool = False  # where the processor has it; a GPU always mixes precisions
    processes: int = Field(default=1, ge=1)
    # For silhouettes.
    stored_noise: list[Name] = Field(default_factory=list)
    views: Literal[1, 2, 4] = 1
    templates: bool = False
    split: Name | None = None  # a trial's
    # For colour.
    trim: bool = False
    extra: bool = False

    @model_validator(mode="before")
    @classmethod
    def _backbone_defaults(cls, keys: Any) -> Any:
        """A backbone is frozen unless told how to train, and takes the weights that it names."""
        if not (isinstance(keys, dict) and isinstance(model := keys.get("model"), str)):
            return keys
        has_head = model == "dinov2" or bool(
            {"ridge", "kernel", "tune_blocks", "names"} & keys.keys()
        )
        trains = (
            bool({*TRAINING_KEYS, "cpu_bfloat16"} & keys.keys()) or keys.get("pretrained") is False
        )
        frozen = keys.get("frozen", is_backbone(model) and (has_head or not trains))
        names_weights = model == "dinov2" or "." in model or "/" in model.removeprefix("timm/")
        return {"frozen": frozen, "pretrained": frozen or names_weights} | keys

    @property
    def has_epochs(self) -> bool:
        return self.model not in TEMPLATE_MODELS and (not self.frozen or self.tune_blocks > 0)

    @property
    def deciding_sets(self) -> list[str]:
        """The validation sets that choose the epoch. A leaked one does so only if asked to."""
        if self.keep == "highest-accuracy":
            return [name for name in self.validate_on if not name.endswith("-leaked")]
        return [name for name in self.validate_on if name.startswith(self.keep.split("-")[1])]

    def check(self) -> None:
        """Raises ValueError. A stored record opens without this, whatever the rules were then."""
        backbone, colour = is_backbone(self.model), self.task == "colour"
        is_scout = self.prototypes or self.model.startswith("scout")
        rules = [
            ("pretrained frozen revision", backbone, "backbones"),
            ("ridge kernel tune_blocks patch_share", self.frozen, "frozen backbones"),
            ("ridge", not self.kernel or self.tune_blocks > 0, "runs without `kernel`"),
            ("kernel", not self.names, "runs without `names`"),
            ("names", colour and self.frozen and not self.tune_blocks, "frozen colour backbones"),
            ("picture_weight", bool(self.names), "runs with `names`"),
            ("head_lr fixed early_size", backbone and not self.frozen, "tuned backbones"),
            ("prototypes", backbone and not (self.frozen or colour), "tuned silhouette backbones"),
            ("views templates", is_scout, "`prototypes` and the `scout` models"),
            ("stored_noise", not colour, "silhouettes"),
            ("trim extra", colour, "colour"),
            ("size", colour or backbone, "colour and backbones"),
        ]
        for keys, suit, users in rules:
            for key in keys.split():
                default = Recipe.model_fields[key].get_default(call_default_factory=True)
                if not suit and getattr(self, key) != default:
                    raise ValueError(f"`{key}` is for {users} alone")
        if not backbone and self.model not in OWN_MODELS[self.task]:
            raise ValueError(f"`{self.model}` is no {self.task} model")
        if colour and not (backbone or self.size):
            raise ValueError(f"`{self.model}` needs a `size`")
        if self.frozen and not self.pretrained:
            raise ValueError("a frozen network would stay random; remove `pretrained: false`")
        if self.frozen and self.augment != Augmentation():
            raise ValueError(
                "a frozen backbone sees each picture once, and so takes no `augment`; "
                "`frozen: false` trains all of it"
            )
        # Beside `tune_blocks: 0`, such keys are plainly waiting for another value of it.
        idle = sorted((TRAINING_KEYS - {"processes"}) & self.model_fields_set)
        is_plain = self.model == "dinov2" or "tune_blocks" in self.model_fields_set
        if self.frozen and idle and not is_plain:
            raise ValueError(
                f"a frozen backbone does not train, so `{idle[0]}` would do nothing; "
                "remove it, or remove `ridge` and `frozen`"
            )
        if self.model == "dinov2" and (self.size or 0) % 14:
            raise ValueError(f"`dinov2` takes multiples of 14 as its `size`, not {self.size}")
        if colour and self.augment.outliers:
            raise ValueError("`augment.outliers` is for silhouettes alone")
        if bool(self.early_size) != bool(self.early_epochs):
            raise ValueError("`early_size` and `early_epochs` go together")
        if self.early_epochs >= self.epochs:
            raise ValueError("`early_epochs` must leave at least one of `epochs` at the full size")
        if self.refit_epochs and self.lr_patience:
            raise ValueError("`refit_epochs` follows a cosine, so it takes no `lr_patience`")
        if not self.deciding_sets:
            raise ValueError(f"`validate_on` has no set for `keep: {self.keep}`")
        if sum(self.augment.noise.values()) > 1 + 1e-9:
            raise ValueError("the shares of `augment.noise` add up to more than 1")
        if self.batch_size % self.processes or self.batch_size < 2 * self.processes:
            raise ValueError(
                f"`batch_size` must divide evenly among {self.processes} processes, "
                "with at least two images each"
            )


class ColourRecipe(Recipe):
    task: Literal["colour"] = "colour"
    validate_on: list[Name] = Field(default=["unseen"], min_length=1)
