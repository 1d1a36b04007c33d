"""Trials: runs that answer a question, often on a split of their own, and are never released."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from whosthat.config.base import InNameOrder, Name, Section
from whosthat.config.data import SplitSettings
from whosthat.config.training import SilhouetteRecipe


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


class TrialRecipe(SilhouetteRecipe):
    split: Name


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


class Trials(Section):
    """DVC loops over all four, so none may be left out."""

    splits: Annotated[dict[Name, TrialSplit], InNameOrder]
    train: Annotated[dict[Name, TrialRecipe], InNameOrder]
    enrol: Annotated[dict[Name, Enrolment], InNameOrder]  # by run
    tables: Annotated[dict[Name, Table], InNameOrder]
