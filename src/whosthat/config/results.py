"""Parameters of the stages after training."""

from pydantic import Field, PositiveInt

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


class BenchmarkSettings(Section):
    batches: list[PositiveInt] = Field(min_length=1)
    seconds: float = Field(gt=0)
    int8_max_loss: Share
    int8_min_speedup: float = Field(ge=1)


class ReportSettings(Section):
    examples: int = Field(ge=1, le=100)
    notes: dict[Name, str] = Field(default_factory=dict)  # by run
