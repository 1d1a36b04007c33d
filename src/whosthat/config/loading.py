"""Reads `params.yaml`. Every stage checks all of it, so a typo stops the first one."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from whosthat.config.params import ColourOnlyParams, Params
from whosthat.errors import WhosthatError

Layout = type[Params] | type[ColourOnlyParams]


def _siblings(layout: Layout, location: tuple[str | int, ...]) -> list[str]:
    """The parameter names that are allowed beside the one at `location`."""
    schema = layout.model_json_schema()
    node = schema
    for key in location[:-1]:
        node = node.get("properties", {}).get(key) or next(iter(node["patternProperties"].values()))
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rsplit("/", 1)[1]]
    return list(node["properties"])


def _explain(layout: Layout, problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = _siblings(layout, problem["loc"])
        close = get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(known)}"
        return f"{key}: no such parameter; {hint}"
    if problem["type"] == "missing":
        return f"{key}: missing"
    message = problem["msg"].removeprefix("Value error, ")
    found = "" if isinstance(problem["input"], dict) else f", not {problem['input']!r}"
    return f"{key}: {message}{found}" if key else message


def load_params(path: Path) -> Params | ColourOnlyParams:
    try:
        # The parser that DVC uses, so that both read `4e-3` and `no` alike.
        content = YAML(typ="safe").load(path)
    except YAMLError as error:
        raise WhosthatError(f"{path.name} is not valid YAML: {error}") from error
    keys = set(content) if isinstance(content, dict) else set()
    colour_only = "colour" in keys and not keys & {"silhouettes", "noise"}
    layout: Layout = ColourOnlyParams if colour_only else Params
    try:
        return layout.model_validate(content)
    except ValidationError as error:
        problems = "\n  ".join(_explain(layout, problem) for problem in error.errors())
        raise WhosthatError(f"{path.name} is wrong:\n  {problems}") from error
