"""Parameters of the stages from `fetch` to `split`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from whosthat.config.base import Name, Section, Seed, Share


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
