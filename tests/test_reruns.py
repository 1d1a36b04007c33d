"""What DVC runs after each kind of change."""

import pytest
from ruamel.yaml import YAML
from support.photos import class_folders
from support.project import REPOSITORY, Project, stages_run

from whosthat.config.params import load_params, read_yaml
from whosthat.errors import WhosthatError
from whosthat.pipeline.definition import refresh_definition
from whosthat.pipeline.project import start_project


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_comment_and_a_docstring_in_every_module_rerun_nothing(project):
    for module in project.root.glob("src/**/*.py"):
        module.write_text(module.read_text().replace('"""', '"""More. ', 1) + "# A comment.\n")
    assert project.run("dvc", "repro").count("Running stage") == 1
    assert project.run("git", "status", "--porcelain", ".fingerprints", "results") == ""


@pytest.mark.long
def test_a_rename_in_the_trainer_retrains_and_does_nothing_more(project):
    before = project.locked_hashes()
    replace_in(project / "src/whosthat/training/loop.py", "check_learning", "try_learning")
    alone = project.fail("dvc", "repro", "--force", "--single-item", "train@template")
    assert "Run `dvc repro fingerprint` first" in alone

    output = project.run("dvc", "repro")
    assert stages_run(output) == {"train@template", "train@scout", "train@swift", "refit"}
    assert {path for path, md5 in project.locked_hashes().items() if before[path] != md5} == {
        ".fingerprints"
    }
    assert "+training/loop.py" in project.run("git", "diff", ".fingerprints")
    client = project.mlflow()
    assert len(client.search_runs([project.runs()[0].info.experiment_id], run_view_type=3)) == 4


def test_a_real_change_to_the_trainer_gives_a_new_run(project):
    replace_in(project / "src/whosthat/training/optim.py", "(step + 1) / rising", "step / rising")
    project.run("dvc", "repro", "train@swift")
    assert len({run.data.metrics["train/loss"] for run in project.runs("swift")}) == 2


def test_a_pin_or_the_parameter_code_reruns_what_it_affects(project):
    replace_in(project / "constraints.txt", "great-expectations==", "great-expectations==0")
    replace_in(project / "src/whosthat/config/vlm.py", "batch: PositiveInt = 8", "batch: int = 4")
    assert stages_run(project.run("dvc", "repro")) == {"validate", "report"}


@pytest.mark.parametrize("name", ["x$(touch y)", "../notes", "../../notes", "a@b"])
def test_a_bad_name_is_refused_before_any_stage_uses_it(project, name):
    (project / "notes").mkdir()
    (project / "notes/record.json").write_text("mine")
    with project.editing_params() as params:
        params["train"][name] = {"model": "template"}
    output = project.fail("dvc", "repro")
    assert name in output and not stages_run(output)
    if "Running stage" not in output:  # DVC could not even make a stage of it
        output = project.fail("whosthat", "run")
    assert "a name starts with a letter" in output
    assert (project / "notes/record.json").read_text() == "mine" and not (project / "y").exists()


def test_a_failed_stage_leaves_its_results_and_models(project):
    names = "results/release.json", "models/silhouette.onnx"
    before = [(project / name).read_bytes() for name in names]
    replace_in(project / "src/whosthat/deploy/release.py", "import shutil", "raise SystemExit(1)")
    project.fail("dvc", "repro", "release")
    assert [(project / name).read_bytes() for name in names] == before


def test_the_root_pipeline_follows_the_sections_of_its_parameters(project):
    """Its dvc.yaml is this repository's, and its params.yaml has lost `colour` and `vlm`."""
    (project / "dvc.yaml").write_bytes((REPOSITORY / "dvc.yaml").read_bytes())
    with project.editing_params() as params:
        params["vlm"] = {}
    assert "Run the same command again" in project.fail("dvc", "repro")
    assert not stages_run(project.run("dvc", "repro"))

    (project / "dvc.yaml").write_bytes((REPOSITORY / "dvc.yaml").read_bytes())
    with project.editing_params() as params:
        params["colour"] = params["vlm"] = None
    assert not stages_run(project.run("whosthat", "run"))


def test_a_section_that_comes_back_brings_its_stages_and_a_users_edits_stay(tmp_path):
    whole = read_yaml(REPOSITORY / "params.yaml")
    project = Project.create(tmp_path, whole, git=False)
    assert (project / "dvc.yaml").read_bytes() == (REPOSITORY / "dvc.yaml").read_bytes()
    pipeline = read_yaml(project / "dvc.yaml")
    pipeline["stages"]["mine"] = {"cmd": "echo ${word}"}
    pipeline["stages"]["fetch"]["frozen"] = True
    pipeline["vars"].append({"word": "hello"})
    YAML().dump(pipeline, project / "dvc.yaml")
    assert not refresh_definition(project.workspace, load_params(project.workspace.params))
    for params in ({k: v for k, v in whole.items() if k not in ("colour", "vlm")}, whole):
        YAML().dump(params, project / "params.yaml")
        assert refresh_definition(project.workspace, load_params(project.workspace.params))
        assert ("colour-split" in read_yaml(project / "dvc.yaml")["stages"]) == (params is whole)
    assert read_yaml(project / "dvc.yaml") == pipeline


def test_a_users_stage_is_kept_under_any_free_name(tmp_path):
    start_project(tmp_path / "p", class_folders(tmp_path / "in", {"red": "a", "blue": "b"}, 1))
    project, mine = Project(tmp_path / "p"), {"cmd": "./download.sh"}
    pipeline = read_yaml(project / "dvc.yaml")
    pipeline["stages"]["fetch"] = mine
    YAML().dump(pipeline, project / "dvc.yaml")
    project.write_definition()
    assert read_yaml(project / "dvc.yaml") == pipeline
    pipeline["stages"]["register"] = mine
    YAML().dump(pipeline, project / "dvc.yaml")
    with pytest.raises(WhosthatError, match="your stage `register`"):
        project.write_definition()
