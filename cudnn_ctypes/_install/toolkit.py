"""The CUDA libraries that cuDNN opens by name: cuBLASLt, and NVRTC for the graph API."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._install import files, search
from cudnn_ctypes._install.problem import Problem

_WHEELS = {"cublasLt": "nvidia-cublas", "nvrtc": "nvidia-cuda-nvrtc"}
_REINSTALL = "Reinstall it; for a wheel, with pip's --force-reinstall"


class Dependency(NamedTuple):
    """One of those libraries, in the CUDA major version that cuDNN was built for."""

    path: Path | None
    hidden: bool  # cuDNN finds it only if it is loaded already
    problem: Problem | None


def find(name: str, cuda: int, engines: Path) -> Dependency:
    """Find "cublasLt" or "nvrtc" for the sublibrary that asks for it."""
    major = cuda // 1000
    soname = f"lib{name}.so.{major}"
    if loaded := search.loaded(soname):
        return Dependency(loaded[0], False, None)
    own, others = search.places_of(engines), search.toolkit_places()
    if found := search.first([soname], own + others):
        path, source = found
        hidden = search.Place(path.parent, source) not in own
        return Dependency(path, hidden, files.damage(path, _REINSTALL))
    present = {p.name for at in own + others for p in search.files(at.folder, f"lib{name}.so.??")}
    cause = f"This cuDNN was built for CUDA {major} and needs {soname}, which is missing"
    # From CUDA 13 on, these wheels have the version in their number and not in their name.
    wheel = f"{_WHEELS[name]}-cu{major}" if major < 13 else f"'{_WHEELS[name]}=={major}.*'"
    remedy = f"Run pip install {wheel}"
    if present:
        cause += f"; there is only {', '.join(sorted(present))}"
        remedy += f", or replace cuDNN with nvidia-cudnn-cu{max(present)[-2:]}"
    return Dependency(None, False, Problem(f"no-{name.lower()}", cause, remedy))


def damaged_wheels() -> Iterator[Problem]:
    """Check the files that cuda.pathfinder would load ahead of cuDNN."""
    for place in search.toolkit_places():
        for name in _WHEELS if place.source == "wheel" else ():
            for path in search.files(place.folder, f"lib{name}.so.??"):
                if problem := files.damage(path, _REINSTALL):
                    yield problem
