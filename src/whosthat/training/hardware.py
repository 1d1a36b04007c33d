"""The device, its precision, and the other processes of a distributed run."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    half: torch.dtype | None = None  # the low precision of mixed-precision training
    rank: int = 0

    @property
    def leads(self) -> bool:
        """Only the first process validates, logs and writes."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None)


def needs_launch(recipe: Recipe) -> bool:
    return recipe.processes > 1 and not distributed.is_torchelastic_launched()


def launch(recipe: Recipe) -> None:
    """Run this stage again under torchrun, which shares the cores among its processes."""
    threads = max(1, torch.get_num_threads() // recipe.processes)
    command = [
        sys.executable,
        "-m",
        "whosthat.training.torchrun",
        f"--nproc-per-node={recipe.processes}",
    ]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["-m", "whosthat.stages", *sys.argv[1:]]
    if subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": str(threads)}).returncode:
        raise WhosthatError("a training process failed; its message is above.")


def _choose(recipe: Recipe, rank: int) -> Hardware:
    gpus, local_rank = torch.cuda.device_count(), int(os.environ.get("LOCAL_RANK", 0))
    if recipe.device == "cpu" or (recipe.device == "auto" and not torch.cuda.is_available()):
        mixes = recipe.cpu_bfloat16 and torch.cpu.get_capabilities().get("avx512_bf16")
        return Hardware(torch.device("cpu"), torch.bfloat16 if mixes else None, rank)
    if local_rank >= gpus or not torch.cuda.is_available():
        raise WhosthatError(
            f"this run needs {recipe.processes} GPU(s). Set `device: cpu` or fewer `processes`."
        )
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only so
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.cuda.set_device(local_rank)
    native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    half = torch.bfloat16 if native_bfloat16 else torch.float16
    return Hardware(torch.device("cuda", local_rank), half, rank)


@contextmanager
def hardware_for(recipe: Recipe) -> Iterator[Hardware]:
    launched = distributed.is_torchelastic_launched()
    if launched and (started := int(os.environ["WORLD_SIZE"])) != recipe.processes:
        raise WhosthatError(f"torchrun started {started} processes; set `processes: {started}`.")
    hardware = _choose(recipe, int(os.environ["RANK"]) if launched else 0)
    if recipe.processes == 1:
        yield hardware
        return
    distributed.init_process_group("nccl" if hardware.device.type == "cuda" else "gloo")
    try:
        yield hardware
    finally:
        distributed.destroy_process_group()
