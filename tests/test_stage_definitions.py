"""`dvc.yaml` must list what each stage really uses: no less, or results go stale; no more."""

import re

import grimp
import pytest
from ruamel.yaml import YAML
from support.project import REPOSITORY

from whosthat.config.vlm import VlmParams
from whosthat.stages.__main__ import module_of

PACKAGE = REPOSITORY / "src/whosthat"
STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(REPOSITORY / "dvc.yaml")["stages"].items()
}
CANNOT_CHANGE_OUTPUTS = ("whosthat.errors", "whosthat.progress", "whosthat.tracking")


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("whosthat", exclude_type_checking_imports=True, cache_dir=None)


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_lists_the_modules_that_it_imports(graph, name):
    used, waiting = set(), [module_of(name)]
    while waiting:
        module = waiting.pop()
        if module not in used and not module.startswith(CANNOT_CHANGE_OUTPUTS):
            used.add(module)
            waiting += graph.find_modules_directly_imported_by(module)
    files = {
        PACKAGE.parent / f"{m.replace('.', '/')}.py" for m in used if not graph.find_children(m)
    }

    listed = set()
    for dependency in STAGES[name]["deps"]:
        if dependency.startswith("${code}/") and not dependency.endswith(".csv"):
            path = PACKAGE / dependency.removeprefix("${code}/")
            listed |= set(path.glob("[!_]*.py")) if path.is_dir() else {path}
    assert listed == files


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_lists_the_sections_that_it_reads(name):
    source = (PACKAGE.parent / f"{module_of(name).replace('.', '/')}.py").read_text()
    read = set(re.findall(r"(?<![.\w])params\.(?!yaml|trials$)(?:trials\.)?(\w+)", source, re.M))
    listed = [
        key.removeprefix(name.split("-")[0] + "." if "-" in name else "")
        for key in STAGES[name].get("params", [])
    ]
    if "params.model_dump" in source:  # the record of the whole study
        read = VlmParams.model_fields.keys() - {"own", "silhouettes"}
    # Colour has no noise tiers, and silhouettes always refit.
    read -= {"tiers"} if name.startswith("colour-") else {"refit"}
    assert read == {key.removeprefix("noise.").split(".")[0] for key in listed}
