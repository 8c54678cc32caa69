"""Whether a cuDNN suits the driver and the GPU. The limits are from NVIDIA's support matrix."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudnn_ctypes._device import cuda
from cudnn_ctypes._install import search
from cudnn_ctypes._install.problem import Problem, cuda_version_text, cudnn_version_text

_FIRST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA major version
_DROPPED_OLD_GPUS = 91100
_TURING = 750
_LOW_MEMORY = 256 * 2**20


class Build(NamedTuple):
    """What a cuDNN says of itself. A compatible library may leave the last two unsaid, as 0."""

    version: int
    cuda: int
    newest_gpu: int  # a compute capability: 900 is 9.0


def describe_driver() -> str:
    """The driver's release and the newest CUDA that it supports: "580.65.06 (CUDA 13.0)"."""
    supported = f"CUDA {cuda_version_text(cuda.call('cuDriverGetVersion'))}"
    for path in search.loaded("libcuda.so"):
        if release := re.fullmatch(r"libcuda\.so\.(\d{3,}[\d.]*)", path.name):
            return f"{release[1]} ({supported})"
    return supported


def driver_mismatches(build: Build, driver_cuda: int) -> Iterator[Problem]:
    """Say why this cuDNN is not meant for this driver."""
    needed, offered = build.cuda // 1000, driver_cuda // 1000
    if offered < needed:
        release = f"release {_FIRST_DRIVER[needed]} or later" if needed in _FIRST_DRIVER else "it"
        remedy = f"Install a driver for CUDA {needed} ({release})"
        if offered in _FIRST_DRIVER:
            remedy += f", or replace cuDNN with nvidia-cudnn-cu{offered}"
        yield Problem(
            "old-driver",
            f"The driver is too old: it supports CUDA {cuda_version_text(driver_cuda)}, "
            f"and this cuDNN was built for CUDA {cuda_version_text(build.cuda)}",
            remedy,
        )


def mismatches(build: Build, driver_cuda: int, capability: str) -> Iterator[Problem]:
    """Say why this cuDNN is not meant for this driver or GPU, even if one call works."""
    yield from driver_mismatches(build, driver_cuda)
    if build.cuda and build.version >= _DROPPED_OLD_GPUS and _number(capability) < _TURING:
        yield Problem(
            "old-gpu",
            f"The GPU (compute capability {capability}) is too old for cuDNN "
            f"{cudnn_version_text(build.version)}: 9.11 dropped Maxwell, Pascal and Volta",
            "Stay on 9.10: pip install 'nvidia-cudnn-cu12==9.10.*'",
        )


def failure_causes(
    build: Build, driver_cuda: int, capability: str, free_memory: int | None
) -> Iterator[Problem]:
    """Say what may explain a call that did fail, the surest cause first."""
    yield from mismatches(build, driver_cuda, capability)
    if free_memory is not None and free_memory < _LOW_MEMORY:
        yield Problem(
            "full-memory",
            f"The GPU's memory is full: {free_memory // 2**20} MiB are free",
            "Stop the processes that nvidia-smi lists, or keep a framework from reserving "
            "all of it (for JAX, XLA_PYTHON_CLIENT_PREALLOCATE=false)",
        )
    if 0 < build.newest_gpu // 100 < _number(capability) // 100:
        yield Problem(
            "new-gpu",
            f"The GPU (compute capability {capability}) is newer than any that cuDNN "
            f"{cudnn_version_text(build.version)} knows",
            "Upgrade cuDNN",
        )


def _number(capability: str) -> int:
    major, minor = map(int, capability.split("."))
    return major * 100 + minor * 10
