"""The device that a network runs on, and its precision."""

import os
import shutil
import sys
import warnings
from dataclasses import dataclass

import torch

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

    def __str__(self) -> str:
        precision = f"mixed {self.half}".replace("torch.", "") if self.half else "float32"
        return f"{describe(self.device)}, {precision}"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)})"


def _gpu_fault(index: int) -> str | None:
    """Why PyTorch cannot use a GPU. `is_available` only counts devices, so a kernel is run."""
    if not torch.backends.cuda.is_built():
        return "this PyTorch is a CPU build; `make setup` installs one for the GPU"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():  # PyTorch tells of an old driver only in a warning
            return str(caught[0].message).splitlines()[0] if caught else "PyTorch finds none"
        if index >= torch.cuda.device_count():
            return f"there are only {torch.cuda.device_count()}"
        try:
            torch.ones(2, device=torch.device("cuda", index)).sum().item()
        except RuntimeError as error:
            builds = ", ".join(torch.cuda.get_arch_list())
            return f"{str(error).splitlines()[0]}; this PyTorch is built for {builds}"
    return None


def choose_device(wanted: str, index: int = 0) -> torch.device:
    """`wanted` is `cpu`, `cuda` or `auto`. With `cpu`, CUDA is not even asked."""
    # Builds without oneDNN, as on Macs, fall to NNPACK, which is slower than the plain kernels.
    if not torch.backends.mkldnn.is_available():
        torch.backends.nnpack.set_flags(False)
    if wanted == "cpu":
        return torch.device("cpu")
    if (fault := _gpu_fault(index)) is None:
        return torch.device("cuda", index)
    # Processes of one run cannot mix devices.
    if wanted == "cuda" or (index and _gpu_fault(0) is None):
        raise WhosthatError(
            f"GPU {index} cannot be used: {fault}. Set `device: cpu`, or fewer `processes`."
        )
    if shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        print(f"Using the CPU, not the GPU: {fault}.", file=sys.stderr, flush=True)
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Where the processor only emulates bfloat16, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def training_hardware(wanted: str, cpu_bfloat16: bool, rank: int = 0, index: int = 0) -> Hardware:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only so
    if (device := choose_device(wanted, index)).type == "cpu":
        half = torch.bfloat16 if cpu_bfloat16 and has_bfloat16(device) else None
        return Hardware(device, half, rank)
    torch.use_deterministic_algorithms(True, warn_only=True)
    # With `warn_only`, the fused attention kernels stay non-deterministic.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.cuda.set_device(index)
    return Hardware(device, torch.bfloat16 if has_bfloat16(device) else torch.float16, rank)
