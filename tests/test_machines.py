"""Other machines: GPUs that cannot be used, Macs, containers, and other start methods."""

import multiprocessing
import os
import subprocess
import sys

import psutil
import pytest
import torch
from support.servers import wait_until

from whosthat import hardware, system
from whosthat.errors import WhosthatError
from whosthat.records import read_record


@pytest.fixture
def old_gpu(monkeypatch):
    """PyTorch counts it, and has no kernel for it."""

    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nand more")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
    monkeypatch.setattr(torch, "ones", refuse)


def test_auto_skips_a_gpu_that_torch_cannot_run_and_says_why(old_gpu, capsys):
    assert hardware.choose_device("auto").type == "cpu"
    assert (
        "no kernel image is available; this PyTorch is built for sm_75" in capsys.readouterr().err
    )
    with pytest.raises(WhosthatError, match="no kernel image"):
        hardware.choose_device("cuda")


def test_cpu_never_asks_cuda(monkeypatch):
    monkeypatch.setattr(hardware, "_gpu_fault", None)
    assert str(hardware.training_hardware("cpu", False)) == "cpu (1 thread), float32"


def test_nnpack_is_off_in_a_build_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    with torch.backends.nnpack.flags(enabled=True):
        hardware.choose_device("cpu")
        assert not torch._C._get_nnpack_enabled()


def test_each_run_says_where_it_trains(finished):
    assert (
        "swift: training on cpu (1 thread), float32"
        in (finished.root.parent / "run.log").read_text()
    )


def test_a_gpu_trains_and_evaluates_the_model_that_ships(request):
    gpus = {"CUDA_VISIBLE_DEVICES": os.environ["GPUS_OF_THIS_MACHINE"]}
    probe = "from whosthat.hardware import choose_device; choose_device('cuda')"
    if not hardware.shutil.which("nvidia-smi") or subprocess.call(
        [sys.executable, "-c", probe], env=os.environ | gpus
    ):
        pytest.skip("needs a GPU")
    project = request.getfixturevalue("project")
    project.env = gpus
    output = project.run(
        "dvc", "repro", "--force", "--single-item", "train@scout", "evaluate@scout"
    )
    assert "scout: training on cuda:0" in output
    assert read_record(project.workspace.run("scout")).validation["familiar-moderate"] > 0.9


WORKERS = """
import multiprocessing, os, sys, time
from whosthat.system import parallel_map

def announce(_):
    os.write(1, b"%d\\n" % os.getpid())  # in one piece, since the workers share the pipe
    time.sleep(300)

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    list(parallel_map(announce, range(64)))
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_die_with_their_parent(tmp_path, method):
    (tmp_path / "main.py").write_text(WORKERS)
    command = [sys.executable, tmp_path / "main.py", method]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        try:
            worker = psutil.Process(int(parent.stdout.readline()))
        finally:
            parent.kill()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    try:
        wait_until(has_ended, 20)
    finally:
        if not has_ended():
            worker.kill()


def test_a_cpu_quota_limits_workers_and_threads(monkeypatch):
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS")
    system.limit_threads()
    assert (system.core_count(), os.environ["OMP_NUM_THREADS"]) == (1, "1")


UNDER_QUOTA = """
import os, threadpoolctl
from whosthat import system

def one_core():
    import numpy  # as joblib does
    return 1

os.cpu_count, system.core_count = lambda: 64, one_core
system.limit_threads()
print({library["num_threads"] for library in threadpoolctl.threadpool_info()})
"""


def test_a_cpu_quota_limits_numpys_blas_though_it_is_loaded_first():
    unlimited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    output = subprocess.check_output([sys.executable, "-c", UNDER_QUOTA], env=unlimited, text=True)
    assert output.strip() in ("{1}", "set()")  # Apple's BLAS has no pool


def test_windows_own_npm_is_passed_over(tmp_path, monkeypatch):
    for name in ("windows/npm", "windows/npm.cmd", "linux/npm"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/windows:{tmp_path}/linux")
    assert system.find_npm() == f"{tmp_path}/linux/npm"
