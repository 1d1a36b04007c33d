"""Several processes for one run. As a program, it is a torchrun that ends with its stage."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError
from whosthat.hardware import Hardware, training_hardware
from whosthat.system import exit_with_parent


def needs_launch(recipe: Recipe) -> bool:
    return recipe.processes > 1 and not distributed.is_torchelastic_launched()


def launch(recipe: Recipe) -> None:
    """Run this stage again under torchrun, which shares the cores among its processes.

    With several nodes, torchrun finds the others by its own variables, `PET_…`.
    """
    nodes = os.environ.get("PET_NNODES", "1")
    if not (nodes.isdecimal() and int(nodes)) or recipe.processes % int(nodes):
        raise WhosthatError(f"`processes` must be a multiple of PET_NNODES, which is {nodes}.")
    own = recipe.processes // int(nodes)
    command = [sys.executable, "-m", __name__, f"--nproc-per-node={own}"]
    if nodes == "1":
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["-m", "whosthat.stages", *sys.argv[1:]]
    threads = str(max(1, torch.get_num_threads() // own))
    if subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": threads}).returncode:
        raise WhosthatError("a training process failed; its message is above.")


@contextmanager
def hardware_for(recipe: Recipe) -> Iterator[Hardware]:
    launched = distributed.is_torchelastic_launched()
    if launched and (started := int(os.environ["WORLD_SIZE"])) != recipe.processes:
        raise WhosthatError(f"torchrun started {started} processes; set `processes: {started}`.")
    rank, index = (int(os.environ[key]) if launched else 0 for key in ("RANK", "LOCAL_RANK"))
    hardware = training_hardware(recipe.device, recipe.cpu_bfloat16, rank, index)
    if recipe.processes == 1:
        yield hardware
        return
    distributed.init_process_group("nccl" if hardware.device.type == "cuda" else "gloo")
    try:
        yield hardware
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    from torch.distributed.run import main

    exit_with_parent()
    main()
