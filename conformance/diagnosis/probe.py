"""The child processes. Each sends facts as it learns them, since it may not live to the end."""

import ctypes
import json
import math
import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conformance.diagnosis import frameworks, ordinary
from cudnn_ctypes import Error, LibraryError, NoDeviceError, raw
from cudnn_ctypes._internal.machine import Problem, cuda, files, hardware, loader, search, toolkit

Send = Callable[..., None]

INPUTS = [n / 4 for n in range(-16, 17)]
TOLERANCE = 1e-6


def main() -> None:
    """Examine the library, or with a number as the argument, that GPU."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # cuDNN prints its complaints on both

    def send(**facts: Any) -> None:
        print(json.dumps(facts, default=str), file=channel, flush=True)

    if sys.argv[1] == "library":
        examine_library(send)
    else:
        examine_gpu(send, int(sys.argv[1]), sys.argv[2])
    send(loaded=search.loaded("libcudnn_"), finished=True)
    os._exit(0)  # unloading the libraries takes time, and tells nothing


def examine_library(send: Send) -> None:
    """Load cuDNN as the wrapper does, then see to what other programs need."""
    preloaded = search.loaded("lib")
    path, source = search.expected() or (None, "")
    problems: list[Problem] = []
    library = None
    send(named=bool(search.override()), frameworks=frameworks.installed(preloaded))
    send(step="loading cuDNN", path=path)
    try:
        library = loader.load()
        path = library.path
        send(path=path, build=library.build)
    except LibraryError as error:
        problems.append(error.args[0])
    send(problems=problems)
    if path and not files.main_problem(path) and files.is_dispatcher(path):
        parts = files.every_sublibrary(path, preloaded)
        faults = list(files.sublibrary_problems(path, parts))
        # These cover more files than the loader's complaint of the same kind.
        problems = faults + [p for p in problems if p.kind not in {fault.kind for fault in faults}]
        send(problems=problems, sublibraries={part.name: part.path for part in parts})
        if library and not problems:
            found = {part.name: part.path for part in parts if part.path}
            _examine_parts(send, library, source, found, preloaded)
    if library and not problems:
        send(step="loading NVRTC")
        try:
            nvrtc = Path(loader.nvrtc()._name).resolve()
            send(nvrtc=nvrtc, nvrtc_architectures=loader.nvrtc_architectures())
        except LibraryError as error:
            send(nvrtc_problem=error.args[0])


def _examine_parts(
    send: Send,
    library: loader.Library,
    source: str,
    parts: dict[str, Path],
    preloaded: list[Path],
) -> None:
    """Check that a complete set of sublibraries loads, and would without the wrapper's help."""
    main, cuda = library.path, library.build.cuda
    problems, notes = ordinary.sublibrary_faults(main, parts, preloaded)
    hidden = ordinary.toolkit_faults(main.parent, source, cuda, parts, preloaded)
    problems += hidden.problems
    for sublibrary in parts.values():
        send(step=f"loading {sublibrary}")
        try:
            loader.open_file(sublibrary)
        except LibraryError as error:
            problems.append(error.args[0])
    blas = toolkit.find("cublasLt", cuda, parts["engines_precompiled"])
    send(problems=problems, notes=notes + hidden.notes, cublasLt=blas.path)


def examine_gpu(send: Send, ordinal: int, library: str) -> None:
    """List the GPUs, then run one operation on one of them with `library`, if there is one."""
    try:
        send(step="starting the driver")
        gpus = [*map(_describe, cuda.device_infos())]
        send(driver=hardware.describe_driver(), driver_cuda=cuda.call("cuDriverGetVersion"))
        send(gpus=gpus)
        if not library:
            return
        send(step="making a CUDA context")
        with cuda.device(ordinal).active():
            send(step="loading cuDNN", free_memory=cuda.call("cuMemGetInfo")[0])
            os.environ[search.OVERRIDE] = library  # spares the search, which is the slow part
            loader.load()
            send(step="running tanh")
            send(wrong=_first_wrong(_tanh(INPUTS)))
    except NoDeviceError as error:
        send(no_device=str(error), driver_cuda=cuda.driver_cuda_version())
    except Error as error:
        send(error=str(error))


def _describe(gpu: cuda.DeviceInfo) -> dict[str, Any]:
    exclusive, pools = cuda.is_exclusive(gpu.ordinal), cuda.has_memory_pools(gpu.ordinal)
    return gpu._asdict() | {"exclusive": exclusive, "memory_pools": pools}


def _tanh(values: list[float]) -> list[float]:
    """Run cuDNN's float32 tanh. Nothing is freed, because the process is about to end."""
    count = len(values)
    host = (ctypes.c_float * (2 * count))(*values, *[math.nan] * count)
    size = ctypes.sizeof(host)
    x = int(cuda.call("cuMemAlloc", size))
    y = x + size // 2
    cuda.call("cuMemcpyHtoD", x, ctypes.addressof(host), size)

    handle, tensor, tanh = (ctypes.c_void_p() for _ in range(3))
    raw.cudnnCreate(handle)
    raw.cudnnCreateTensorDescriptor(tensor)
    raw.cudnnSetTensor4dDescriptor(
        tensor, raw.CUDNN_TENSOR_NCHW, raw.CUDNN_DATA_FLOAT, 1, 1, 1, count
    )
    raw.cudnnCreateActivationDescriptor(tanh)
    raw.cudnnSetActivationDescriptor(tanh, raw.CUDNN_ACTIVATION_TANH, raw.CUDNN_PROPAGATE_NAN, 0)
    one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
    raw.cudnnActivationForward(handle, tanh, one, tensor, x, zero, tensor, y)

    cuda.call("cuCtxSynchronize")
    cuda.call("cuMemcpyDtoH", ctypes.addressof(host), x, size)
    return list(host[count:])


def _first_wrong(results: list[float]) -> str | None:
    for x, y in zip(INPUTS, results, strict=True):
        if not abs(y - math.tanh(x)) <= TOLERANCE:
            return f"tanh({x}) gave {y:.8g}, not {math.tanh(x):.8g}"
    return None
