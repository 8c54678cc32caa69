"""Flat descriptions of the machine, for results files and `report`."""

import platform
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any

from cudnn_ctypes import _cuda, _library
from cudnn_ctypes._install import hardware
from cudnn_ctypes._install.problem import cuda_version_text, cudnn_version_text


def describe_host() -> dict[str, Any]:
    """Describe what is the same for every target."""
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
    """Describe the cuDNN in use and, if one is given, the GPU. Its memory is in bytes."""
    library = _library.load()
    facts: dict[str, Any] = {
        "cudnn": cudnn_version_text(library.build.version),
        "cudnn_path": str(library.path),
        "cudnn_cuda": cuda_version_text(library.build.cuda) if library.build.cuda else None,
    }
    if device is not None:
        gpu = _cuda.device_infos()[device]
        facts |= {
            "driver": hardware.describe_driver(),
            "device": device,
            "gpu": gpu.name,
            "compute_capability": gpu.compute_capability,
            "gpu_memory": gpu.memory,
        }
    return facts


def _installed_version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _checkout_version() -> str | None:
    path = Path(__file__).parents[1] / "pyproject.toml"
    project = tomllib.loads(path.read_text("utf-8")).get("project", {}) if path.is_file() else {}
    return project["version"] if project.get("name") == "cudnn-ctypes" else None
