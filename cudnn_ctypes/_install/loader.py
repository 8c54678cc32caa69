"""Finding and loading libcudnn 9."""

import ctypes
import functools
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._device import cuda
from cudnn_ctypes._errors import DeviceError, Error, LibraryError, LibraryNotFoundError, StatusError
from cudnn_ctypes._install import files, hardware, search, toolkit
from cudnn_ctypes._install.problem import Problem, cudnn_version_text

OVERRIDE = search.OVERRIDE


class Library(NamedTuple):
    """The libcudnn that this process uses."""

    cdll: ctypes.CDLL
    path: Path
    build: hardware.Build


@functools.cache
def load() -> Library:
    """Load libcudnn, on first use."""
    path = search.override() or _find()
    _refuse(files.main_problem(path))
    parts = _load_sublibraries(path) if files.is_dispatcher(path) else {}
    cdll = open_file(path)
    if not hasattr(cdll, "cudnnGetVersion"):
        cause = f"{path} is not cuDNN: it has no function cudnnGetVersion"
        _refuse(Problem("not-cudnn", cause, files.INSTALL))
    queries = ("cudnnGetVersion", "cudnnGetCudartVersion", "cudnnGetMaxDeviceVersion")
    build = hardware.Build(*(cdll[name]() if hasattr(cdll, name) else 0 for name in queries))
    if build.version // 10000 != 9:
        cause = f"cuDNN 9 is needed, but {path} is cuDNN {cudnn_version_text(build.version)}"
        _refuse(Problem("other-major", cause, files.INSTALL))
    if parts:
        _load_toolkit(build.cuda, parts["engines_precompiled"])
    return Library(cdll, path, build)


@functools.cache
def nvrtc() -> ctypes.CDLL:
    """Load the NVRTC that this cuDNN uses, or raise `LibraryError` with the cause and remedy."""
    library = load()
    if files.is_dispatcher(library.path):
        # Its run path starts from the name that it was opened by, and not from its real file.
        [graph] = files.sublibraries(library.path, ["graph"], loaded=[])
        found = toolkit.find("nvrtc", library.build.cuda, graph.path or library.path)
    else:
        found = toolkit.any_nvrtc(cuda.driver_cuda_version(), library.path)
    _refuse(found.problem)
    assert found.path
    for builtins in toolkit.nvrtc_builtins(found.path):
        _refuse(files.damage(builtins, toolkit.REINSTALL))
        open_file(builtins)
    return open_file(found.path)


@functools.cache
def nvrtc_architectures() -> tuple[int, ...]:
    """The compute capabilities that `nvrtc()` compiles for: 75 is 7.5."""
    count = ctypes.c_int()
    nvrtc().nvrtcGetNumSupportedArchs(ctypes.byref(count))
    architectures = (ctypes.c_int * count.value)()
    nvrtc().nvrtcGetSupportedArchs(architectures)
    return tuple(architectures)


def open_file(path: Path) -> ctypes.CDLL:
    """Load one intact library, binding every symbol now so that none can be missed later."""
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        remedy = f"Install the library that it lacks, if it names one. {files.REINSTALL}"
        problem = Problem("unloadable", f"{path} does not load: {error}", remedy)
        raise LibraryError(problem) from None


def _refuse(problem: Problem | None) -> None:
    if problem:
        raise (LibraryNotFoundError if problem.kind == "no-such-file" else LibraryError)(problem)


def _find() -> Path:
    from cuda import pathfinder

    # pathfinder loads what it finds, with cuBLASLt and NVRTC, and dies of a truncated file.
    expected = search.expected()
    if expected:
        _refuse(files.main_problem(expected[0]) or next(toolkit.damaged_wheels(), None))
    elif others := [p for at in search.places() for p in search.files(at.folder, "libcudnn.so.?")]:
        _refuse(files.other_major(others))
    try:
        return Path(pathfinder.load_nvidia_dynamic_lib("cudnn").abs_path)
    except RuntimeError as error:
        if expected:  # it or cuBLASLt did not load, and the checks that follow say why
            return expected[0]
        cause = f"{search.MAIN} was not found (looked in {search.listed(search.places())})"
        remedy = f"{files.INSTALL}. If pip lists cuDNN already, add --force-reinstall"
        raise LibraryNotFoundError(Problem("no-cudnn", cause, remedy)) from error


def _load_sublibraries(main: Path) -> dict[str, Path]:
    parts = files.sublibraries(main, files.needed(main), search.loaded("libcudnn_"))
    _refuse(next(files.sublibrary_problems(main, parts), None))
    paths = {part.name: part.path for part in parts if part.path}
    for name, path in paths.items():
        # The engines are slow to load and open the driver. They are left to cuDNN, unless it
        # would not find these very files.
        found = search.first([path.name], files.places_for(main, name))
        if name in ("graph", "ops") or not found or not path.samefile(found[0]):
            open_file(path)
    return paths


def _load_toolkit(cuda: int, engines: Path) -> None:
    blas, nvrtc = (toolkit.find(name, cuda, engines) for name in ("cublasLt", "nvrtc"))
    _refuse(blas.problem)  # only the graph API needs NVRTC, so that one may be missing
    for dependency in blas, nvrtc:
        if dependency.path and dependency.hidden and not dependency.problem:
            open_file(dependency.path)


def explain_failed_create(error: StatusError, ordinal: int | None = None) -> Error:
    """Return an exception that says why `cudnnCreate` failed on a device, or else `error`."""
    library = load()
    try:
        device = cuda.device(ordinal)
        with device.active():
            free, _ = cuda.call("cuMemGetInfo")
        driver_cuda = cuda.call("cuDriverGetVersion")
        capability = cuda.device_infos()[device.ordinal].compute_capability
    except DeviceError as cause:  # no driver, no GPU, a fork, or a context that has failed
        return type(cause)(f"{cause} ({error})")
    for problem in hardware.failure_causes(library.build, driver_cuda, capability, free):
        return DeviceError(f"{problem} ({error})")
    if files.is_dispatcher(library.path):
        parts = files.every_sublibrary(library.path, search.loaded("libcudnn_"))
        for problem in files.sublibrary_problems(library.path, parts):
            return LibraryError(f"{problem} ({error})")
    return error
