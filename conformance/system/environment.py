"""Flat descriptions of the machine, for results files and `report`."""

import os
import platform
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any

from cudnn_ctypes._internal.machine import (
    cuda,
    cuda_version_text,
    cudnn_version_text,
    hardware,
    loader,
    search,
)

# Whole names and no patterns, because reports get posted and CUDNN_TOKEN may be a secret.
VARIABLES = (
    # which files load
    search.OVERRIDE,
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
    "LD_AUDIT",
    "CONDA_PREFIX",
    "CUDNN_PATH",
    "CUDA_PATH",
    "CUDA_HOME",
    "CUDA_INJECTION64_PATH",
    "CUDNN_LIB_CONFIG",
    "CUDNN_NVRTC_RUNTIME_LINKING",
    "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK",
    # which GPU runs, and how
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_DISABLE_PTX_JIT",
    "CUDA_FORCE_JIT",
    "CUDA_DISABLE_JIT",
    # which kernels are chosen, and in what precision
    "NVIDIA_TF32_OVERRIDE",
    "CUDNN_ERRATA_JSON_FILE",
    "CUDNN_FORWARD_COMPAT_DISABLE",
    "CUDNN_CONV_WSCAP_DBG",
    "CUDNN_CUBLASLT_HEURISTIC_COUNT",
    "CUDNN_RESCALE_THRESHOLD",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLASLT_WORKSPACE_SIZE",
    "CUBLASLT_HEURISTICS_LUT_FILE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_CUDNN_V8_API_DISABLED",
    "TORCH_CUDNN_USE_HEURISTIC_MODE_B",
)
VARIABLE_PREFIX = "env."  # of a variable's key in a run's environment
RECORDED = "variables"  # a run that lacks this key may have had any of them set


def set_variables() -> dict[str, str]:
    """The variables that are set, of those that change what loads or what is computed."""
    return {name: os.environ[name] for name in VARIABLES if name in os.environ}


def describe_host() -> dict[str, Any]:
    """Describe what is the same for every target."""
    variables = {VARIABLE_PREFIX + name: value for name, value in set_variables().items()}
    return describe_software() | {RECORDED: "recorded"} | variables


def describe_software() -> dict[str, Any]:
    """Name the host, and what runs the suite there."""
    system = platform.uname()
    libc = "".join(platform.libc_ver())
    return {
        "host": system.node,
        "python": platform.python_version(),
        "numpy": _installed_version("numpy"),
        "platform": f"{system.system}-{system.release}-{system.machine}-{libc}",
        "suite": _checkout_version() or _installed_version("cudnn-ctypes"),
    }


def describe_cudnn(device: int | None) -> dict[str, Any]:
    """Describe the cuDNN in use and, if one is given, the GPU."""
    library = loader.load()
    facts: dict[str, Any] = {
        "cudnn": cudnn_version_text(library.build.version),
        "cudnn_path": str(library.path),
        "cudnn_cuda": cuda_version_text(library.build.cuda) if library.build.cuda else None,
    }
    return facts if device is None else facts | describe_gpu(device)


def describe_gpu(device: int) -> dict[str, Any]:
    """Describe a GPU and its driver. Its memory is in bytes."""
    gpu = cuda.device_infos()[device]
    return {
        "driver": hardware.describe_driver(),
        "device": device,
        "gpu": gpu.name,
        "compute_capability": gpu.compute_capability,
        "gpu_memory": gpu.memory,
    }


def _installed_version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _checkout_version() -> str | None:
    path = Path(__file__).parents[2] / "pyproject.toml"
    project = tomllib.loads(path.read_text("utf-8")).get("project", {}) if path.is_file() else {}
    return project["version"] if project.get("name") == "cudnn-ctypes" else None
