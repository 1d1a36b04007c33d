"""The whole of `params.yaml`. Every stage checks all of it, so a typo stops the first one."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from whosthat.config import data, results
from whosthat.config.base import InNameOrder, Name, Section
from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError


class Params(Section):
    fetch: Annotated[dict[Name, data.Source], InNameOrder] = Field(min_length=1)
    silhouettes: data.SilhouetteSettings
    noise: data.NoiseSettings
    split: data.SplitSettings
    train: Annotated[dict[Name, Recipe], InNameOrder] = Field(min_length=1)
    evaluate: results.EvaluateSettings
    leaderboard: results.LeaderboardSettings
    select: results.SelectSettings
    release: results.ReleaseSettings
    benchmark: results.BenchmarkSettings
    report: results.ReportSettings

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        tiers = list(self.noise.tiers)
        sets = [f"{question}-{tier}" for question in ("familiar", "withheld") for tier in tiers]
        sets += ["withheld-clean", "withheld-far"]
        _require_known("select.validate_on", self.select.validate_on, sets)
        for name, recipe in self.train.items():
            _require_known(f"train.{name}.validate_on", recipe.validate_on, sets)
            _require_known(f"train.{name}.stored_noise", recipe.stored_noise, tiers)
            _require_known(f"train.{name}.augment.noise", recipe.augment.noise, tiers)
            if recipe.stored_noise and self.noise.instances < 3:
                raise ValueError(f"train.{name}.stored_noise: needs noise.instances of 3 or more")
            if unscored := sorted(set(self.select.validate_on) - set(recipe.validate_on)):
                raise ValueError(f"train.{name}.validate_on: `select` also needs {unscored[0]}")
            familiar = any(name.startswith("familiar-") for name in recipe.validate_on)
            if recipe.keep == "lowest-familiar-loss" and not familiar:
                raise ValueError(f"train.{name}.validate_on: `keep` needs a familiar set")
            if sum(recipe.augment.noise.values()) > 1 + 1e-9:
                raise ValueError(f"train.{name}.augment.noise: the shares add up to more than 1")
            if recipe.batch_size % recipe.processes or recipe.batch_size < 2 * recipe.processes:
                raise ValueError(
                    f"train.{name}.batch_size: must divide evenly among {recipe.processes} "
                    "processes, with at least two images each"
                )
        return self


def _require_known(key: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: `{name}` is not one of {', '.join(known)}")


def _siblings(location: tuple[str | int, ...]) -> list[str]:
    """The parameter names that are allowed beside the one at `location`."""
    schema = Params.model_json_schema()
    node = schema
    for key in location[:-1]:
        node = node.get("properties", {}).get(key) or next(iter(node["patternProperties"].values()))
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rsplit("/", 1)[1]]
    return list(node["properties"])


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = _siblings(problem["loc"])
        close = get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(known)}"
        return f"{key}: no such parameter; {hint}"
    if problem["type"] == "missing":
        return f"{key}: missing"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}, not {problem['input']!r}" if key else message


def load_params(path: Path) -> Params:
    try:
        # The parser that DVC uses, so that both read `4e-3` and `no` alike.
        return Params.model_validate(YAML(typ="safe").load(path))
    except YAMLError as error:
        raise WhosthatError(f"{path.name} is not valid YAML: {error}") from error
    except ValidationError as error:
        problems = "\n  ".join(_explain(problem) for problem in error.errors())
        raise WhosthatError(f"{path.name} is wrong:\n  {problems}") from error
