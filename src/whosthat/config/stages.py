"""The one hand-written `dvc.yaml`, and the copies of it that other pipelines run."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

PACKAGE = Path(__file__).parents[1]
STARTER = PACKAGE / "project" / "starter"
CODE = "${code}/"
VLM_INPUT = re.compile(r"(data/|results/)?vlm\b")


def read_stages(path: Path = STARTER / "stages.yaml") -> dict[str, Any]:
    return YAML(typ="safe", pure=True).load(path)


def body_of(stage: dict[str, Any]) -> dict[str, Any]:
    return stage.get("do", stage)


def _section_of(stage: str) -> str:
    if stage in ("fetch", "ingest"):
        return "fetch"
    return stage.rpartition("-")[0] or "silhouettes"


def for_sections(pipeline: dict[str, Any], sections: Collection[str]) -> dict[str, Any]:
    """Only the stages and plots that a `params.yaml` with these sections has."""
    variables = {key: value for entry in pipeline["vars"] for key, value in entry.items()}
    if "silhouettes" not in sections:
        variables["colour_results"] = "results"
    stages = {n: stage for n, stage in pipeline["stages"].items() if _section_of(n) in sections}
    if "vlm" not in sections:  # the leaderboard and the report take in what it finds
        for body in map(body_of, stages.values()):
            for key in body.keys() & {"deps", "params"}:
                body[key] = [entry for entry in body[key] if not VLM_INPUT.match(entry)]
    plots = [
        plot
        for plot in pipeline["plots"]
        if ("colour" if "${colour_results}" in str(plot) else "silhouettes") in sections
    ]
    return {"vars": [variables], "plots": plots, "stages": stages}


def as_text(pipeline: dict[str, Any]) -> str:
    writer, text = YAML(), io.StringIO()
    writer.indent(sequence=4, offset=2)
    writer.dump(pipeline, text)
    return text.getvalue()
