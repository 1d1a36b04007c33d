"""Parameters of the stages after training."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from whosthat.config.base import Name, Section, Seed, Share


class EvaluateSettings(Section):
    resamples: int = Field(ge=100, le=100_000)
    seed: Seed


class LeaderboardSettings(Section):
    confused_pairs: PositiveInt
    twin_iou: float = Field(ge=0.9, le=1)


class SelectSettings(Section):
    validate_on: list[Name] = Field(min_length=1)


class ReleaseSettings(Section):
    tolerance: float = Field(gt=0)
    sure_above: float = Field(default=0.5, ge=0.5, lt=1)  # the lowest that the threshold may be
    right_when_sure: Share = 0.95
    int8_max_loss: Share | None = None  # with it, the files have 8-bit weights
    small_max_loss: Share = 0.015  # the same for the small file of a user's own classes
    offered: bool = True  # to `identify`, when it is not told which file to use


class BenchmarkSettings(Section):
    batches: list[PositiveInt] = Field(min_length=1)
    seconds: float = Field(gt=0)
    int8_max_loss: Share
    int8_min_speedup: float = Field(ge=1)
    images: PositiveInt | None = None  # of the test, on which the runtimes are compared


class ReportSettings(Section):
    examples: int = Field(ge=1, le=100)
    notes: dict[Name, str] = Field(default_factory=dict)  # by run


class Enrolment(Section):
    known: Literal["validation", "test"] = "test"
    strengths: list[PositiveFloat] = Field(default_factory=list)  # by default, the command's own

    @model_validator(mode="after")
    def _tunes_on_validation(self) -> Self:
        if len(self.strengths) > 1 and self.known == "test":
            raise ValueError("choosing among `strengths` needs `known: validation`")
        return self


class Comparison(Section):
    """Several runs on one side, such as seeds, are averaged."""

    runs: list[Name] = Field(min_length=1)
    against: list[Name] = Field(min_length=1)


class Table(Section):
    kind: Literal["tests", "validation", "overlap", "differences"]
    runs: list[Name] = Field(default_factory=list)
    pairs: list[Comparison] = Field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [*self.runs, *(name for pair in self.pairs for name in pair.runs + pair.against)]

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        key = "pairs" if self.kind == "differences" else "runs"
        if not getattr(self, key) or (self.runs and self.pairs):
            raise ValueError(f"a table of kind `{self.kind}` needs `{key}`, and nothing else")
        return self
