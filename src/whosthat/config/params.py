"""The whole of `params.yaml`, and what must agree between its sections."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from whosthat.config import data, results
from whosthat.config.base import InNameOrder, Name, Section
from whosthat.config.colour import RAW, PictureSettings, PictureSplit
from whosthat.config.training import ColourRecipe, Recipe, SilhouetteRecipe
from whosthat.config.trials import Trials
from whosthat.config.vlm import VlmParams

Sources = Annotated[dict[Name, data.Source], InNameOrder]


class _AfterTraining(Section):
    evaluate: results.EvaluateSettings
    select: results.SelectSettings
    release: results.ReleaseSettings
    benchmark: results.BenchmarkSettings
    report: results.ReportSettings


class ColourParams(_AfterTraining):
    pictures: PictureSettings
    split: PictureSplit
    train: Annotated[dict[Name, ColourRecipe], InNameOrder] = Field(min_length=1)
    refit: bool

    @property
    def tiers(self) -> dict[str, data.Tier]:
        return {}

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        _require_known("select.validate_on", self.select.validate_on, ["unseen"])
        sets = ["unseen", *(["copied-leaked"] if self.split.copied else [])]
        _check_runs(self, self.train, sets, self.select.validate_on)
        return self


class ColourOnlyParams(Section):
    fetch: Sources = Field(default_factory=dict)
    colour: ColourParams

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        _check_sources(self.colour, self.fetch)
        return self


class Params(_AfterTraining):
    """Silhouettes, and perhaps colour and a vision-language model beside them."""

    fetch: Sources = Field(min_length=1)
    silhouettes: data.SilhouetteSettings
    noise: data.NoiseSettings
    split: data.SplitSettings
    train: Annotated[dict[Name, SilhouetteRecipe], InNameOrder] = Field(min_length=1)
    leaderboard: results.LeaderboardSettings
    colour: ColourParams | None = None
    vlm: VlmParams | None = None
    trials: Trials | None = None

    @property
    def tiers(self) -> dict[str, data.Tier]:
        return self.noise.tiers

    @property
    def refit(self) -> bool:
        return True

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        sets = [f"{ask}-{tier}" for ask in ("familiar", "withheld") for tier in self.tiers]
        sets += ["withheld-clean", "withheld-far"]
        _require_known("select.validate_on", self.select.validate_on, sets)
        _check_runs(self, self.train, sets, self.select.validate_on)
        if self.trials:
            _check_runs(self, self.trials.train, sets, [])
            _check_trials(self.trials, list(self.train), self.split)
        for name, recipe in (self.train | (self.trials.train if self.trials else {})).items():
            _require_known(f"train.{name}.stored_noise", recipe.stored_noise, list(self.tiers))
            if recipe.stored_noise and self.noise.instances < 3:
                raise ValueError(f"train.{name}.stored_noise: needs noise.instances of 3 or more")
        if self.colour:
            _check_sources(self.colour, self.fetch)
        if self.vlm and (taken := sorted(self.train.keys() & self.vlm.silhouettes.keys())):
            raise ValueError(f"vlm.silhouettes.{taken[0]}: `train` has a run of that name")
        return self


TaskParams = Params | ColourParams


def _check_sources(colour: ColourParams, fetch: Mapping[str, data.Source]) -> None:
    _require_known("colour.pictures.extra_sources", colour.pictures.extra_sources, list(fetch))
    if colour.pictures.images == RAW and not fetch:
        raise ValueError(f"colour.pictures.images: `{RAW}` needs a `fetch` section")


def _check_trials(trials: Trials, main_runs: list[str], split: data.SplitSettings) -> None:
    for name, trial in trials.splits.items():
        if trial.new_species and trial.over(split).grouping != "near":
            raise ValueError(f"trials.splits.{name}: `new_species` needs `grouping: near`")
    for name, recipe in trials.train.items():
        _require_known(f"trials.train.{name}.split", [recipe.split], list(trials.splits))
        if name in main_runs:
            raise ValueError(f"trials.train.{name}: `train` has a run of that name")
    left_out = [name for name, run in trials.train.items() if trials.splits[run.split].new_species]
    _require_known("trials.enrol (runs on a split with `new_species`)", trials.enrol, left_out)
    for name, table in trials.tables.items():
        _require_known(f"trials.tables.{name}", table.names, [*main_runs, *trials.train])
    if trials.tables and not trials.train:
        raise ValueError("trials.tables: needs a run under trials.train")


def _check_runs(
    params: TaskParams, runs: Mapping[str, Recipe], sets: list[str], selecting: list[str]
) -> None:
    for name, recipe in runs.items():
        _require_known(f"train.{name}.validate_on", recipe.validate_on, sets)
        _require_known(f"train.{name}.augment.noise", recipe.augment.noise, list(params.tiers))
        if unscored := sorted(set(selecting) - set(recipe.validate_on)):
            raise ValueError(f"train.{name}.validate_on: `select` also needs {unscored[0]}")
        if not recipe.deciding_sets:
            raise ValueError(f"train.{name}.validate_on: has no set for `keep: {recipe.keep}`")
        if sum(recipe.augment.noise.values()) > 1 + 1e-9:
            raise ValueError(f"train.{name}.augment.noise: the shares add up to more than 1")
        if recipe.batch_size % recipe.processes or recipe.batch_size < 2 * recipe.processes:
            raise ValueError(
                f"train.{name}.batch_size: must divide evenly among {recipe.processes} "
                "processes, with at least two images each"
            )


def _require_known(key: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: `{name}` is not one of {', '.join(known) or 'none'}")
