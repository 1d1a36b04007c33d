import subprocess
import sys
import venv
from http.server import BaseHTTPRequestHandler

import pytest
from support.project import REPOSITORY, environment
from support.servers import answering

from whosthat import bootstrap
from whosthat.system import OPT_OUTS


@pytest.mark.parametrize(
    ("status", "gpu", "cpu_build"), [(200, False, True), (503, False, False), (200, True, False)]
)
def test_the_cpu_build_is_taken_only_without_a_gpu_and_within_reach(
    monkeypatch, status, gpu, cpu_build
):
    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()

    monkeypatch.setattr(bootstrap, "has_gpu", lambda: gpu)
    with answering(Index) as address:
        monkeypatch.setenv("TORCH_CPU_INDEX", address)
        *first, last = bootstrap.install_steps(REPOSITORY, ["pipeline"])
    assert last == ["--constraint", "constraints.txt", "--editable", ".[pipeline]"]
    wanted = [["--no-deps", "--index-url", address, "torch", "torchvision"]] if cpu_build else []
    assert [[word.split("==")[0] for word in step] for step in first] == wanted


def test_any_python_in_the_environment_has_telemetry_off(tmp_path):
    venv.create(tmp_path, symlinks=True)
    bootstrap.silence_telemetry(tmp_path)
    script = f"import os; print([os.environ.get(name) for name in {list(OPT_OUTS)}])"
    output = subprocess.check_output([tmp_path / "bin/python", "-c", script], env=environment())
    assert output.decode().strip() == str(list(OPT_OUTS.values()))


def test_the_command_starts_without_its_heavy_dependencies():
    script = (
        "import sys, whosthat.cli; print({'torch', 'mlflow', 'pandas', 'dvc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


@pytest.mark.parametrize(
    ("version", "system", "machine", "cause"),
    [
        ((3, 11), "Linux", "x86_64", None),
        ((3, 14), "Darwin", "arm64", None),
        ((3, 10), "Linux", "x86_64", "3.11 to 3.14, and this is 3.10"),
        ((3, 15), "Linux", "aarch64", "3.11 to 3.14, and this is 3.15"),
        ((3, 12), "Darwin", "x86_64", "no build for Darwin on x86_64"),
        ((3, 12), "Windows", "AMD64", "through WSL"),
    ],
)
def test_other_pythons_and_platforms_are_refused(version, system, machine, cause):
    found = bootstrap.refusal(version, system, machine)
    assert cause in found if cause else found is None


def test_the_environment_is_made_anew_when_it_no_longer_fits(tmp_path, monkeypatch):
    venv.create(folder := tmp_path / ".venv", symlinks=True)
    monkeypatch.setattr(bootstrap, "has_gpu", lambda: False)
    (folder / bootstrap.ORIGIN).write_bytes(bytes(tmp_path))
    (next(folder.glob("lib/*/site-packages")) / "torch-2.14.1+cpu.dist-info").mkdir()
    assert bootstrap.reason_to_remake(tmp_path) is None
    monkeypatch.setattr(bootstrap, "has_gpu", lambda: True)
    assert "GPU" in bootstrap.reason_to_remake(tmp_path)
    monkeypatch.setattr(sys, "executable", "/usr/bin/another-python")
    assert bootstrap.reason_to_remake(tmp_path) == "Python has changed"
    (folder / bootstrap.ORIGIN).unlink()  # a user's own is never cleared
    assert bootstrap.reason_to_remake(tmp_path) is None
