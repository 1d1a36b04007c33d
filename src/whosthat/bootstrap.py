"""Creates `.venv` with the pinned dependencies. Runs before any of them exists."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

from whosthat.system import OPT_OUTS, find_npm

TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)  # Great Expectations sets the upper limit
# ONNX Runtime has no wheel for Intel Macs.
PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")}
ORIGIN, SAW_GPU = "whosthat-origin", "whosthat-saw-gpu"


def has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "-L"], capture_output=True).returncode == 0


def torch_cpu_index() -> str | None:
    """PyTorch's CPU index, where it is wanted and answers. PyPI's build is 4 GB larger."""
    index = os.environ.get("TORCH_CPU_INDEX", TORCH_CPU_INDEX)
    if not index or has_gpu():
        return None
    try:
        urllib.request.urlopen(f"{index}/torch/", timeout=10).close()
    except OSError:
        print("PyTorch's CPU index cannot be reached; taking PyPI's build.")
        return None
    return index


def install_steps(root: Path, extras: list[str]) -> list[list[str]]:
    """Arguments for `pip install`. Only the last step has to succeed."""
    steps = [["--constraint", "constraints.txt", "--editable", f".[{','.join(extras)}]"]]
    if index := torch_cpu_index():
        pins = re.findall(r"^torch(?:vision)?==\S+", (root / "constraints.txt").read_text(), re.M)
        steps.insert(0, ["--no-deps", "--index-url", index, *pins])
    return steps


def silence_telemetry(environment: Path) -> None:
    """Make the opt-outs hold for a bare `mlflow ui` or `dvc`, which import none of our code."""
    for packages in environment.glob("lib/python*/site-packages"):
        (packages / "whosthat-telemetry.pth").write_text(
            f"import os; os.environ.update({OPT_OUTS!r})\n"
        )


def refusal(version: tuple[int, ...], system: str, machine: str) -> str | None:
    """Why the pinned dependencies cannot be installed here, if they cannot."""
    if not OLDEST_PYTHON <= version[:2] <= NEWEST_PYTHON:
        oldest, newest, found = (f"{v[0]}.{v[1]}" for v in (OLDEST_PYTHON, NEWEST_PYTHON, version))
        return (
            f"whosthat needs Python {oldest} to {newest}, and this is {found}. "
            f"Name another, as in: make repro PYTHON=python{oldest}"
        )
    if (system, machine.lower()) not in PLATFORMS:
        return (
            f"whosthat's dependencies have no build for {system} on {machine}. It runs on Linux "
            "(x86-64 or Arm), on Windows through WSL, and on Macs with Apple silicon."
        )
    return None


def reason_to_remake(root: Path) -> str | None:
    """Why a `.venv` that we made can no longer be used."""
    environment = root / ".venv"
    if not (origin := environment / ORIGIN).exists():
        return None
    if origin.read_bytes() != bytes(root):  # its scripts hold its absolute path
        return "the folder has moved"
    python = environment / "bin/python"
    settings = (environment / "pyvenv.cfg").read_text()
    is_same = python.resolve() == Path(sys.executable).resolve()
    if not is_same or f"version = {platform.python_version()}\n" not in settings:
        return "Python has changed"
    is_cpu_build = any(environment.glob("lib/python*/site-packages/torch-*+cpu.dist-info"))
    if is_cpu_build and not (environment / SAW_GPU).exists() and has_gpu():
        return "there is a GPU now, and its PyTorch is a CPU build"
    return None


def set_up(root: Path, extras: list[str]) -> None:
    environment = root / ".venv"
    stamp = environment / "whosthat-installed"
    if find_npm() is None:
        extras = [*extras, "node"]
    pins = b"".join((root / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    wanted = {hashlib.sha256(pins).hexdigest(), *extras}

    if reason := reason_to_remake(root):
        print(f"Making .venv anew: {reason}.")
    elif stamp.exists() and wanted <= set(stamp.read_text().split()):
        return
    print("Installing dependencies into .venv; this takes a few minutes, once.", flush=True)
    stamp.unlink(missing_ok=True)
    if reason or not (environment / "bin/pip").exists():
        venv.create(environment, clear=bool(reason), symlinks=True, with_pip=True)
    (environment / ORIGIN).write_bytes(bytes(root))
    if has_gpu():  # should pip still choose a CPU build, another attempt would not help
        (environment / SAW_GPU).touch()
    pip = [str(environment / "bin/python"), "-m", "pip", "install", "--quiet"]
    for step in install_steps(root, extras):
        outcome = subprocess.run([*pip, "--disable-pip-version-check", *step], cwd=root)
    if outcome.returncode:
        sys.exit("Error: pip could not install the dependencies; its reason is above.")
    silence_telemetry(environment)
    stamp.write_text("\n".join(sorted(wanted)))


if __name__ == "__main__":
    if problem := refusal(sys.version_info[:2], platform.system(), platform.machine()):
        sys.exit(f"Error: {problem}")
    set_up(Path.cwd(), sys.argv[1:])
