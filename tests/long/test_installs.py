"""Installs from a wheel and from a Git URL, used outside the checkout."""

import os
import sys
import sysconfig

import pytest
from ruamel.yaml import YAML
from support.photos import photo, save
from support.project import REPOSITORY, Project, stages_run
from support.sprites import svg
from support.tiny_vlms import save_tiny, small_section

pytestmark = pytest.mark.long


def installed(shell, source, *options):
    """A new environment's folder of commands."""
    shell.run(sys.executable, "-m", "venv", "env")
    pins = "--constraint", REPOSITORY / "constraints.txt"
    shell.run("env/bin/pip", "install", "--quiet", *pins, *options, source)
    return shell / "env/bin"


def test_the_base_install_from_a_wheel_is_small_and_identifies(finished, tmp_path):
    shell = Project(tmp_path)
    shell.run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", REPOSITORY)
    whosthat = installed(shell, next(tmp_path.glob("*.whl"))) / "whosthat"
    megabytes = int(shell.run("du", "-sk", "env").split()[0]) * 1024 // 10**6
    print(f"The base install takes {megabytes} MB.")
    assert megabytes < 300 and not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    (tmp_path / "a.svg").write_bytes(svg(4))
    model = finished / "models/silhouette.onnx"
    assert "Charmander" in shell.run(whosthat, "identify", "a.svg", "--model", model)
    assert '".[pipeline]"' in shell.fail(whosthat, "init", "new")
    assert '".[audit]"' in shell.fail(whosthat, "audit", ".")
    assert '".[web]"' in shell.fail(whosthat, "serve")


def test_the_audit_extra_is_small_and_says_what_it_skips(tmp_path):
    shell = Project(tmp_path)
    whosthat = installed(shell, f"{REPOSITORY}[audit]") / "whosthat"
    megabytes = int(shell.run("du", "-sk", "env").split()[0]) * 1024 // 10**6
    print(f"The audit extra takes {megabytes} MB.")
    assert megabytes < 650 and not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    for name, turn in {"train/a.png": 0, "test/b.png": 90}.items():
        save(photo(0).rotate(turn), tmp_path / "in" / name)
    (tmp_path / "in/labels.csv").write_text("file,label\na.png,cat\nb.png,dog\n")
    output = shell.fail(whosthat, "audit", "in")
    assert (
        "test/b.png  =  train/a.png" in output and "suspect_labels: it needs a backbone" in output
    )


def test_init_from_a_git_url_runs_every_stage_of_the_default_pipeline(params, tmp_path):
    """The extra's packages are borrowed from this environment: they take several GB."""
    shell = Project(tmp_path)
    commands = installed(
        shell, f"whosthat[pipeline] @ git+file://localhost{REPOSITORY}", "--no-deps"
    )
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shell.run(commands / "whosthat", "init", "project")
    project = Project(tmp_path / "project")
    save_tiny("smolvlm", project / "tiny")
    with project.editing_params() as shipped:
        own = {"project": shipped["project"]}
        assert shipped == dict(YAML().load(REPOSITORY / "params.yaml")) | own
        shipped.update(params | own | {"vlm": small_section("tiny")})
        shipped["colour"]["train"]["siglip2"] |= {"size": 32, "names": ["{}"]}
    (project / "cat").mkdir()
    (project / "cat/a.svg").write_bytes(svg(4))
    dvc = commands / "python", "-m", "dvc"
    project.env = {"PATH": f"{commands}:{os.environ['PATH']}"}
    assert {"release", "colour-release", "vlm-summary"} < stages_run(project.run(*dvc, "repro"))
    assert stages_run(project.run(*dvc, "repro")) == set()
    assert "Charmander" in project.run(commands / "whosthat", "identify", "cat")
    assert str(tmp_path) not in (project / "dvc.yaml").read_text()
    assert len(project.runs("vlm", experiment="project")) == 1
