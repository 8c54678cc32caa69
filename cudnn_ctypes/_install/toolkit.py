"""The CUDA libraries that cuDNN opens by name: cuBLASLt, and NVRTC for the graph API."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._install import files, search
from cudnn_ctypes._install.problem import Problem

_WHEELS = {"cublasLt": "nvidia-cublas", "nvrtc": "nvidia-cuda-nvrtc"}
_ODD_SONAMES = {("nvrtc", 11): "libnvrtc.so.11.2"}  # from CUDA 11.2 to 11.8
_CUDA_MAJORS = (13, 12)  # those that this package runs on
REINSTALL = "Reinstall it; for a wheel, with pip's --force-reinstall"


class Dependency(NamedTuple):
    """One of those libraries, in the CUDA major version that cuDNN was built for."""

    path: Path | None
    hidden: bool  # cuDNN finds it only if it is loaded already
    problem: Problem | None


def find(name: str, cuda: int, engines: Path, loaded: list[Path] | None = None) -> Dependency:
    """Find "cublasLt" or "nvrtc" for the sublibrary that asks for it.

    `loaded` is what the process has already, if that is not this one.
    """
    major = cuda // 1000
    soname = _ODD_SONAMES.get((name, major), f"lib{name}.so.{major}")
    loaded = search.loaded(f"lib{name}.") if loaded is None else loaded
    for path in loaded:
        if path.name.startswith(f"lib{name}.so.{major}"):
            return Dependency(path, False, None)
    own, others = search.places_of(engines), search.toolkit_places()
    if found := search.first([soname], own + others):
        path, source = found
        hidden = search.Place(path.parent, source) not in own
        return Dependency(path, hidden, files.damage(path, REINSTALL))
    present = {p.name for at in own + others for p in search.files(at.folder, f"lib{name}.so.??")}
    cause = f"This cuDNN was built for CUDA {major} and needs {soname}, which is missing"
    remedy = f"Run pip install {wheel(name, major)}"
    if present:
        cause += f"; there is only {', '.join(sorted(present))}"
        remedy += f", or replace cuDNN with nvidia-cudnn-cu{max(present)[-2:]}"
    return Dependency(None, False, Problem(f"no-{name.lower()}", cause, remedy))


def any_nvrtc(driver_cuda: int | None, library: Path) -> Dependency:
    """Find the newest NVRTC that suits the driver, for a library that asks for none itself."""
    newest = max(driver_cuda // 1000, _CUDA_MAJORS[-1]) if driver_cuda else _CUDA_MAJORS[0]
    found = [find("nvrtc", major * 1000, library) for major in _CUDA_MAJORS if major <= newest]
    cause = f"There is no NVRTC (libnvrtc.so) for CUDA {newest} or earlier"
    remedy = f"Run pip install {wheel('nvrtc', newest)}"
    none = Dependency(None, False, Problem("no-nvrtc", cause, remedy))
    return next((nvrtc for nvrtc in found if nvrtc.path), none)


def nvrtc_builtins(nvrtc: Path) -> list[Path]:
    """The library that NVRTC opens by name to compile. Some wheels have no run path to it."""
    return search.files(nvrtc.resolve().parent, "libnvrtc-builtins.so.??.?")


def wheel(name: str, major: int) -> str:
    """What to ask pip for. From CUDA 13 on, the version is in the number and not in the name."""
    return f"{_WHEELS[name]}-cu{major}" if major < 13 else f"'{_WHEELS[name]}=={major}.*'"


def damaged_wheels() -> Iterator[Problem]:
    """Check the files that cuda.pathfinder would load ahead of cuDNN."""
    for place in search.toolkit_places():
        for name in _WHEELS if place.source == "wheel" else ():
            for path in search.files(place.folder, f"lib{name}.so.??"):
                if problem := files.damage(path, REINSTALL):
                    yield problem
