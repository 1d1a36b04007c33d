"""Installs from a wheel and from a Git URL, used outside the checkout."""

import os
import sys
import sysconfig

import pytest
from ruamel.yaml import YAML
from support.photos import photo, save
from support.project import REPOSITORY, Project, stages_run
from support.servers import free_port, get, serving
from support.sprites import svg
from support.tiny_vlms import save_tiny, small_section

from whosthat.data.downloads import integrity_of

pytestmark = pytest.mark.long


@pytest.fixture(params=["wheel", "git"])
def install(request, once, tmp_path):
    """Installs an extra into a new environment, and gives its folder of commands."""

    def build(folder):
        Project(folder).run(sys.executable, "-m", "pip", "wheel", "--no-deps", REPOSITORY)

    def installed(extra, *options):
        address = f"git+file://localhost{REPOSITORY}"
        if request.param == "wheel":
            address = next(once("wheel", build).glob("*.whl")).as_uri()
        shell, pins = Project(tmp_path), ("--constraint", REPOSITORY / "constraints.txt")
        shell.run(sys.executable, "-m", "venv", "env")
        shell.run("env/bin/pip", "install", *pins, *options, f"whosthat[{extra}] @ {address}")
        return shell / "env/bin"

    return installed


def test_the_base_install_is_small_and_identifies(install, finished, tmp_path):
    shell, whosthat = Project(tmp_path), install("") / "whosthat"
    megabytes = int(shell.run("du", "-sk", "env").split()[0]) * 1024 // 10**6
    print(f"The base install takes {megabytes} MB.")
    assert megabytes < 300 and not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    (tmp_path / "a.svg").write_bytes(svg(4))
    model = finished / "models/silhouette.onnx"
    assert "Charmander" in shell.run(whosthat, "identify", "a.svg", "--model", model)
    assert '".[pipeline]"' in shell.fail(whosthat, "init", "new")
    assert '".[audit]"' in shell.fail(whosthat, "audit", ".")
    assert '".[web]"' in shell.fail(whosthat, "serve")


def test_the_audit_extra_is_small_and_says_what_it_skips(install, tmp_path):
    shell, whosthat = Project(tmp_path), install("audit") / "whosthat"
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


def test_the_web_extra_serves_the_quiz_and_lookalikes_without_torch(
    install, finished, taught, tmp_path
):
    whosthat = install("web") / "whosthat"
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    (picture := tmp_path / "a.svg").write_bytes(svg(4))
    assert "Charmander" in taught.run(whosthat, "lookalike", picture, "--top", "1")
    for project, endpoint in [(taught, "lookalike"), (finished, "identify")]:
        port = free_port()
        with serving(project, port, whosthat, "serve", "--port", str(port)) as (address, _):
            form = "--form", f"image=@{picture}"
            assert "Charmander" in project.run("curl", *form, f"{address}/api/{endpoint}")
            if project is finished:
                assert get(f"{address}/api/quiz/moderate/0").startswith(b"\x89PNG")


def test_the_node_extra_fetches_on_a_machine_without_npm(install, package, tmp_path):
    commands, shell = install("node"), Project(tmp_path)
    shell.env = {"PATH": str(commands)}
    script = "import sys; from whosthat.data.downloads import package_files as files;"
    script += "print(*dict(files(*sys.argv[1:])))"
    assert ".svg" in shell.run(commands / "python", "-c", script, package, integrity_of(package))


def test_the_pipeline_extra_runs_every_stage_of_the_default_pipeline(install, params, tmp_path):
    """The extra's packages are borrowed from this environment: they take several GB."""
    shell, commands = Project(tmp_path), install("pipeline", "--no-deps")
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
    output = project.run(commands / "whosthat", "run")
    assert {"release", "colour-release", "vlm-summary"} < stages_run(output)
    assert stages_run(project.run(*dvc, "repro")) == set()
    assert "Charmander" in project.run(commands / "whosthat", "identify", "cat")
    assert str(tmp_path) not in (project / "dvc.yaml").read_text()
    assert len(project.runs("vlm", experiment="project")) == 1
