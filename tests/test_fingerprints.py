"""What a stage depends on: no less than it uses, or results go stale; and no more."""

import ast
import inspect
import re
import typing
from importlib import import_module

import pytest
from support.project import REPOSITORY

from whosthat import fingerprint as fingerprints
from whosthat.config.base import Section
from whosthat.config.params import SilhouetteParams, read_yaml
from whosthat.fingerprint import PARAMS, fingerprint, import_closure
from whosthat.pipeline.definition import body_of
from whosthat.stages import ENTRIES, entry_of, module_of
from whosthat.workspace import STARTER

STAGES = {n: body_of(stage) for n, stage in read_yaml(REPOSITORY / "dvc.yaml")["stages"].items()}
del STAGES["fingerprint"]
PINS = (REPOSITORY / "constraints.txt").read_text()


def tokens(source):
    return " ".join(fingerprints._tokens(ast.parse(source), set()))


def changed_by_pin(name):
    moved = re.sub(rf"(?m)^{name}==", f"{name}==99.", PINS)
    modules = {entry: module_of(entry) for entry in ENTRIES}
    return {
        e
        for e, m in modules.items()
        if fingerprint(m, constraints=moved) != fingerprint(m, constraints=PINS)
    }


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_depends_on_its_own_fingerprint_and_no_name_reaches_the_shell(name):
    listed = [path for path in STAGES[name]["deps"] if "fingerprints" in path or "src" in path]
    assert listed == [f".fingerprints/{entry_of(name)}"]
    assert STAGES[name]["cmd"] == f"${{stage}} {name}"


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [found for part in typing.get_args(annotation) for found in sections_in(part)]


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_imports_the_code_of_the_parameters_that_it_reads(name):
    files, _ = import_closure(module_of(entry_of(name)), PARAMS)
    for key in STAGES[name].get("params", []):
        section = SilhouetteParams
        for part in key.removesuffix(".${key}").split(".")[:2]:
            section, *_ = sections_in(section.model_fields[part].annotation) or [section]
        is_only_named = (
            part in ("train", "silhouettes") and key != "silhouettes" and "${key}" not in key
        )
        file = section.__module__.removeprefix("whosthat.").replace(".", "/") + ".py"
        assert is_only_named or file in files, key


def source_with_helpers(function, callers=()):
    """Its source, and that of the functions of its module that it calls."""
    source, module = inspect.getsource(function), inspect.getmodule(function)
    helpers = {getattr(module, name, None) for name in re.findall(r"(\w+)\(", source)}
    helpers -= {*(callers := (*callers, function))}
    own = [h for h in helpers if inspect.isfunction(h) and h.__module__ == module.__name__]
    return source + "".join(source_with_helpers(helper, callers) for helper in own)


@pytest.mark.parametrize("name", sorted(STAGES.keys() - {"register"}))
def test_a_stage_lists_the_sections_that_it_reads(name):
    entry = entry_of(name)
    function = getattr(import_module(module_of(entry)), ENTRIES[entry].partition(":")[2])
    source, section = source_with_helpers(function), name.rpartition("-")[0]
    read = set(re.findall(r"(?m)(?<![.\w])params\.(?!yaml|trials$)(?:trials\.)?(\w+)", source))
    read -= {"has_small_file", "sections", "for_section", "colour"}  # these change dvc.yaml itself
    if name in ("vlm-summary", "trials-list"):  # they list their whole section
        read = {section}
    if section == "colour":  # one function serves both tasks, and colour has none of these
        read -= {"tiers", "vlm", "leaderboard", *["evaluate"] * (entry == "leaderboard")}
    if name == "colour-refit":  # `run_stage` asks whether there is one
        read |= {"refit"}
    listed = (key.removeprefix(f"{section}.") for key in STAGES[name].get("params", []))
    assert read == {key.removeprefix("noise.").split(".")[0] for key in listed}


def test_only_training_imports_the_trainer_and_no_stage_imports_tracking():
    files = {entry: import_closure(module_of(entry))[0] for entry in ENTRIES}
    for start, users in {
        "training/loop": {"train", "refit"},
        "training/": {"train", "refit", "vlm-teach", "vlm-circuit"},
        "tracking/": {"register"},
    }.items():
        assert {e for e in files if any(f.startswith(start) for f in files[e])} == users


def test_comments_docstrings_and_layout_do_not_count_but_code_does():
    plain = tokens("def f(a: int = 1):\n    return f'{a:>3}x', None\n")
    assert plain == tokens(
        """"Top."\ndef f(\n a: int=1,\n):\n  "Doc."\n  return (f"{a:>3}x", None) # c"""
    )
    for old, new in [("int", "str"), ("1", "1.0"), ("1", "True"), ("None", "0"), (">3", ">4")]:
        assert plain != tokens(
            "def f(a: int = 1):\n    return f'{a:>3}x', None\n".replace(old, new)
        )
    assert tokens("if a:\n  b\n  c") != tokens("if a:\n  b\nc")
    assert tokens("{a: b, **c}") != tokens("{**b, a: c}")


def test_every_python_spells_a_tree_alike():
    """Checked on 3.11, 3.12 and 3.13, whose own dumps differ."""
    source = "class A:\n  def f(s, *, é=u''): return f'{é!r:{s}}' if ... else [s[1:], lambda: 0]"
    assert fingerprints._short_digest(tokens(source).encode()) == "5f5b83db3e994bf1"


def test_templates_and_tables_count_for_the_stages_that_use_them():
    assert "vlm/gallery.csv" in import_closure("whosthat.vlm.steering")[0]
    assert "vlm/gallery.csv" not in import_closure("whosthat.vlm.retrieval")[0]
    assert {"report/page.css", "report/vlm.html"} < import_closure("whosthat.report.build")[
        0
    ].keys()


def test_a_pin_reruns_what_imports_it():
    assert changed_by_pin("great-expectations") == {"validate", "trials-split", "colour-validate"}
    assert changed_by_pin("mlflow") == {"register"} and not changed_by_pin("pytest")
    assert {"train", "release"} < changed_by_pin("torch")
    assert not {"noise", "split", "report"} & changed_by_pin("torch")
    assert {"ingest", "split"} < changed_by_pin("pyarrow")


def test_every_library_that_a_stage_imports_has_a_pin():
    names = {name for entry in ENTRIES for name in import_closure(module_of(entry))[1]}
    assert names <= {line.partition("==")[0] for line in PINS.splitlines()}


def test_the_definition_is_short_and_init_writes_this_repositorys_files():
    assert len((REPOSITORY / "dvc.yaml").read_text().splitlines()) < 650
    copies = {"dvc.yaml": "stages.yaml", "params.yaml": "pokemon.yaml", ".dvcignore": "dvcignore"}
    copies |= {".gitignore": "pokemon.gitignore", "data/species.csv": "species.csv"}
    for own, copy in (copies | {".dvc/plots/by_run.json": "by_run.json"}).items():
        assert not (STARTER / copy).is_symlink()
        assert (STARTER / copy).read_bytes() == (REPOSITORY / own).read_bytes(), "`make starter`"


@pytest.mark.parametrize("name", STAGES)
def test_dvc_deletes_no_file_that_git_tracks(name):
    outputs = [*STAGES[name].get("outs", []), *STAGES[name].get("metrics", [])]
    options = [each for output in outputs if isinstance(output, dict) for each in output.values()]
    assert all(each.get("persist") for each in options if not each.get("cache", True))
