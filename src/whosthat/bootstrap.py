"""Creates `.venv` with the pinned dependencies. Runs before any of them exists."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

from whosthat.telemetry import OPT_OUTS

TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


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


def set_up(root: Path, extras: list[str]) -> None:
    environment = root / ".venv"
    stamp, origin = environment / "whosthat-installed", environment / "whosthat-origin"
    if shutil.which("npm") is None:
        extras = [*extras, "node"]
    pins = b"".join((root / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    wanted = {hashlib.sha256(pins).hexdigest(), *extras}

    # Scripts in a virtual environment hold its absolute path, so a moved one is made anew.
    moved = origin.exists() and origin.read_bytes() != bytes(root)
    if not moved and stamp.exists() and wanted <= set(stamp.read_text().split()):
        return
    print("Installing dependencies into .venv; this takes a few minutes, once.", flush=True)
    stamp.unlink(missing_ok=True)
    if moved or not (environment / "bin/pip").exists():
        venv.create(environment, clear=moved, symlinks=True, with_pip=True)
    origin.write_bytes(bytes(root))
    pip = [str(environment / "bin/python"), "-m", "pip", "install", "--quiet"]
    for step in install_steps(root, extras):
        outcome = subprocess.run([*pip, "--disable-pip-version-check", *step], cwd=root)
    if outcome.returncode:
        sys.exit("Error: pip could not install the dependencies; its reason is above.")
    silence_telemetry(environment)
    stamp.write_text("\n".join(sorted(wanted)))


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs on whatever `python3` is
        sys.exit("Error: whosthat needs Python 3.11 or newer: make PYTHON=python3.11 ...")
    set_up(Path.cwd(), sys.argv[1:])
