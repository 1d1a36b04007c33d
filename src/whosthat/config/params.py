"""The whole of `params.yaml`: what must agree between its sections, and how it is read."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from whosthat.config import data, results
from whosthat.config.base import InNameOrder, Name, Section
from whosthat.config.training import ColourRecipe, Recipe
from whosthat.config.vlm import VlmParams
from whosthat.errors import WhosthatError
from whosthat.workspace import Workspace

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w.-]*$", max_length=60)]


class Project(Section):
    """The name in MLflow. The id tells a clone from another project that chose the same name."""

    name: Identifier = "whosthat"
    id: Identifier | None = None


class Task(Section):
    """What silhouettes and colour share: runs, and the stages after them."""

    train: Annotated[Mapping[Name, Recipe], InNameOrder] = Field(min_length=1)
    evaluate: results.EvaluateSettings
    select: results.SelectSettings
    release: results.ReleaseSettings
    benchmark: results.BenchmarkSettings | None = None
    report: results.ReportSettings

    @property
    def tiers(self) -> dict[str, data.Tier]:
        return {}

    @property
    def refits(self) -> bool:
        return True

    @property
    def has_small_file(self) -> bool:
        return False

    def _check_runs(self, key: str, runs: Mapping[str, Recipe], sets: list[str]) -> None:
        _require_known("select.validate_on", self.select.validate_on, _honest(sets))
        is_trial = key == "trials.train"
        for name, recipe in runs.items():
            try:
                recipe.check()
            except ValueError as error:
                raise ValueError(f"{key}.{name}: {error}") from error
            if (recipe.task == "colour") != isinstance(recipe, ColourRecipe):
                raise ValueError(f"{key}.{name}.task: colour runs go under `colour.train`")
            if (recipe.split is not None) != is_trial:
                raise ValueError(f"{key}.{name}.split: every trial has one, and no other run")
            _require_known(f"{key}.{name}.validate_on", recipe.validate_on, sets)
            _require_known(f"{key}.{name}.augment.noise", recipe.augment.noise, list(self.tiers))
            _require_known(f"{key}.{name}.stored_noise", recipe.stored_noise, list(self.tiers))
            unscored = sorted(set(self.select.validate_on) - set(recipe.validate_on))
            if unscored and not is_trial:
                raise ValueError(f"{key}.{name}.validate_on: `select` also needs {unscored[0]}")


class ColourParams(Task):
    pictures: data.PictureSettings
    split: data.PictureSplit
    train: Annotated[Mapping[Name, ColourRecipe], InNameOrder] = Field(min_length=1)
    refit: bool

    @property
    def refits(self) -> bool:
        return self.refit

    @property
    def has_small_file(self) -> bool:
        return self.pictures.images != data.RAW

    @model_validator(mode="after")
    def _runs_agree(self) -> Self:
        sets = [data.UNSEEN, *([data.COPIED_LEAKED] if self.split.copied else [])]
        self._check_runs("train", self.train, sets)
        return self


class Trials(Section):
    """Runs that answer a question, often on a split of their own, and are never released."""

    splits: Annotated[dict[Name, data.TrialSplit], InNameOrder] = Field(default_factory=dict)
    train: Annotated[dict[Name, Recipe], InNameOrder] = Field(default_factory=dict)
    enrol: Annotated[dict[Name, results.Enrolment], InNameOrder] = Field(default_factory=dict)
    tables: Annotated[dict[Name, results.Table], InNameOrder] = Field(default_factory=dict)


class Params(Section):
    """A pipeline without silhouettes. A section that is empty counts as absent."""

    project: Project = Project()
    fetch: Annotated[dict[Name, data.Source], InNameOrder] = Field(default_factory=dict)
    colour: ColourParams | None = None
    vlm: VlmParams | None = None

    @property
    def sections(self) -> set[str]:
        """Each brings the stages of its name."""
        present = {key for key, value in self if value}
        return present & {"fetch", "silhouettes", "trials", "colour", "vlm"}

    @property
    def image_folder(self) -> str | None:
        """A user's own, if the colour stages read one."""
        images = self.colour.pictures.images if self.colour else data.RAW
        return None if images == data.RAW else images

    def for_section(self, section: str, root: Workspace) -> tuple[Workspace, Any]:
        """Where the stages named `SECTION-…` keep their files, and their parameters."""
        if section and section not in self.sections:
            raise WhosthatError(f"params.yaml has no `{section}` section.")
        if section == "colour":
            return root.colour(bool(self.sections & {"silhouettes", "vlm"})), self.colour
        return root, self.vlm if section == "vlm" else self

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if not self.sections - {"fetch"}:
            raise ValueError("it needs `silhouettes`, `colour` or `vlm`")
        if self.colour:
            sources = self.colour.pictures.extra_sources
            _require_known("colour.pictures.extra_sources", sources, list(self.fetch))
        if not self.fetch and (self.sections != {"colour"} or not self.image_folder):
            raise ValueError(f"fetch: missing; it names the sources of `{data.RAW}`")
        if self.vlm and self.vlm.silhouettes and "silhouettes" not in self.sections:
            raise ValueError("vlm.silhouettes: needs the silhouette sections")
        return self


class SilhouetteParams(Task, Params):
    """The silhouettes' sections lie at the top level, beside the others."""

    silhouettes: data.SilhouetteSettings
    noise: data.NoiseSettings
    split: data.SplitSettings
    leaderboard: results.LeaderboardSettings
    benchmark: results.BenchmarkSettings
    trials: Trials | None = None

    @property
    def tiers(self) -> dict[str, data.Tier]:
        return self.noise.tiers

    def for_section(self, section: str, root: Workspace) -> tuple[Workspace, Any]:
        if section == "trials" and self.trials:  # they share the noise and other settings
            return root.trials(), self.model_copy(update={"train": self.trials.train})
        return super().for_section(section, root)

    @model_validator(mode="after")
    def _runs_agree(self) -> Self:
        sets = [f"{ask}-{tier}" for ask in ("familiar", "withheld") for tier in self.tiers]
        sets += ["withheld-clean", "withheld-far"]
        trials = self.trials or Trials()
        for key, runs in {"train": self.train, "trials.train": trials.train}.items():
            self._check_runs(key, runs, sets)
            for name, recipe in runs.items():
                if recipe.stored_noise and self.noise.instances < 3:
                    raise ValueError(
                        f"{key}.{name}.stored_noise: needs noise.instances of 3 or more"
                    )
        self._check_trials(trials)
        if self.vlm and (taken := sorted(self.train.keys() & self.vlm.silhouettes.keys())):
            raise ValueError(f"vlm.silhouettes.{taken[0]}: `train` has a run of that name")
        return self

    def _check_trials(self, trials: Trials) -> None:
        for name, trial in trials.splits.items():
            if trial.new_species and trial.over(self.split).grouping != "near":
                raise ValueError(f"trials.splits.{name}: `new_species` needs `grouping: near`")
        splits = {name: str(recipe.split) for name, recipe in trials.train.items()}
        for name, split in splits.items():
            _require_known(f"trials.train.{name}.split", [split], list(trials.splits))
            if name in self.train:
                raise ValueError(f"trials.train.{name}: `train` has a run of that name")
        left_out = [name for name, split in splits.items() if trials.splits[split].new_species]
        _require_known("trials.enrol (runs on a split with `new_species`)", trials.enrol, left_out)
        for name, table in trials.tables.items():
            _require_known(f"trials.tables.{name}", table.names, [*self.train, *trials.train])
        if trials.tables and not trials.train:
            raise ValueError("trials.tables: needs a run under trials.train")


def _honest(sets: list[str]) -> list[str]:
    return [name for name in sets if name != data.COPIED_LEAKED]


def _require_known(key: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: `{name}` is not one of {', '.join(known) or 'none'}")


def _siblings(layout: type[Params], location: tuple[str | int, ...]) -> list[str]:
    """The parameter names that are allowed beside the one at `location`."""
    schema = layout.model_json_schema()
    node = schema
    for key in location[:-1]:
        node = node.get("properties", {}).get(key) or next(iter(node["patternProperties"].values()))
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rsplit("/", 1)[1]]
    return list(node["properties"])


def _explain(layout: type[Params], problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = _siblings(layout, problem["loc"])
        close = get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(known)}"
        return f"{key}: no such parameter; {hint}"
    if problem["type"] == "missing":
        return f"{key}: missing"
    if problem["loc"][-1:] == ("[key]",):
        return (
            f"{key.removesuffix('.[key]')!a}: a name starts with a letter, and has up to 60 "
            "letters, digits, - and _"
        )
    message = problem["msg"].removeprefix("Value error, ")
    found = "" if isinstance(problem["input"], dict) else f", not {problem['input']!r}"
    return f"{key}: {message}{found}" if key else message


def read_yaml(path: Path) -> Any:
    try:
        # The parser that DVC uses, so that both read `4e-3` and `no` alike.
        return YAML(typ="safe").load(path)
    except YAMLError as error:
        raise WhosthatError(f"{path.name} is not valid YAML: {error}") from error


def load_project(workspace: Workspace) -> Project:
    """A study belongs to the project around it. A mistake in another section does not matter."""
    content = read_yaml(workspace.checkout / "params.yaml")
    try:
        return Project.model_validate((isinstance(content, dict) and content.get("project")) or {})
    except ValidationError:
        return load_params(workspace.checkout / "params.yaml").project  # which names the mistake


def load_params(path: Path) -> Params:
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise WhosthatError(f"{path.name} is empty, or has no sections such as `colour:`.")
    optional = ("project", "fetch", "colour", "vlm", "trials")
    content = {key: value for key, value in content.items() if value or key not in optional}
    layout = SilhouetteParams if content.keys() & {"silhouettes", "noise", "train"} else Params
    try:
        return layout.model_validate(content)
    except ValidationError as error:
        problems = "\n  ".join(_explain(layout, problem) for problem in error.errors())
        raise WhosthatError(f"{path.name} is wrong:\n  {problems}") from error
