"""Parameters of the stages up to the gate."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from whosthat.config.base import Name, Section, Seed, Share

RAW = "data/raw"
UNSEEN, COPIED = "unseen", "copied"  # the tests of colour pictures
COPIED_LEAKED = "copied-leaked"


def marked(test: str) -> str:
    """A test's name, for places that have no room for a `leaked` column."""
    return COPIED_LEAKED if test == COPIED else test


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("write the lower end first")
    return span


Span = Annotated[tuple[Share, Share], AfterValidator(_ascending)]


class Origin(Section):
    location: str
    digest: str = ""


class Source(Origin):
    last_species: int | None = Field(default=None, ge=1)
    forms: Origin | None = None  # the repository whose table says which species a form belongs to


class SilhouetteSettings(Section):
    size: int = Field(ge=24, le=512)
    frames: int = Field(ge=1)


class Tier(Section):
    """Each image draws from every span. Lengths are shares of the image's side."""

    blur: Span
    resolution: Span
    contrast: Span
    occlusions: int = Field(ge=0, le=100)
    occlusion_radius: Span
    occlusion_opacity: Span
    grain: Span


class NoiseSettings(Section):
    seed: Seed
    # One instance of a familiar outline tests, one validates, and the rest train.
    instances: int = Field(ge=2)
    tiers: dict[Name, Tier] = Field(min_length=1)

    @field_validator("tiers")
    @classmethod
    def _mildest_first(cls, tiers: dict[str, Tier]) -> dict[str, Tier]:
        if taken := {"clean", "far"} & set(tiers):
            raise ValueError(f"`{taken.pop()}` already names a test; give the tier another name")
        return dict(sorted(tiers.items(), key=lambda item: (-sum(item[1].contrast), item[0])))


class SplitSettings(Section):
    seed: Seed
    grouping: Literal["near", "hash"]
    group_iou: float = Field(gt=0, le=1)
    far_iou: Share
    validation_share: float = Field(gt=0, lt=1)


class LabelSettings(Section):
    """By default a folder's own tables are found, and their columns are told by name."""

    labels: str | None = Field(default=None, min_length=1)  # a table, anywhere
    label_column: str | None = None
    group_column: str | None = None
    group_pattern: str | None = None  # searched for in each path; its first bracket is the group
    copies: Literal["near", "exact"] | None = None  # which share a split; by default, near ones too

    @field_validator("group_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"must be a regular expression ({error})") from error
        return pattern


BY_DEFAULT = LabelSettings()


class PictureSettings(LabelSettings):
    images: str = Field(min_length=1)  # RAW, or a folder of class folders
    size: int = Field(ge=32, le=1024)
    extra_sources: list[Name] = Field(default_factory=list)


class PictureSplit(Section):
    seed: Seed
    validation_share: float = Field(gt=0, lt=1)
    test_share: float = Field(gt=0, lt=1)
    leaks: Literal["stop", "repair"] = "stop"
    copied: int = Field(default=0, ge=0)
    leaked_tests: list[Literal["copied"]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _something_trains(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("the two shares leave nothing for training")
        return self


class TrialSplit(Section):
    grouping: Literal["near", "hash"] | None = None
    validation_share: float | None = Field(default=None, ge=0, lt=1)
    styles: list[Name] = Field(default_factory=list)
    test_styles: list[Name] = Field(default_factory=list)
    new_species: int = Field(default=0, ge=0)
    draw: int = Field(default=1, ge=1)

    def over(self, settings: SplitSettings) -> SplitSettings:
        own = self.model_dump(include={"grouping", "validation_share"}, exclude_none=True)
        return settings.model_copy(update=own)
