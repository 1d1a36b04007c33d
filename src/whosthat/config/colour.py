"""Parameters of the colour stages up to the gate."""

from typing import Literal, Self

from pydantic import Field, model_validator

from whosthat.config.base import Name, Section, Seed

RAW = "data/raw"


class PictureSettings(Section):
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
