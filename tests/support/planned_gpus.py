"""The default cases on a described GPU: `python tests/support/planned_gpus.py 75 1 ""`.

The arguments are its compute capability, the step between cases, and any trouble with NVRTC.

The real cuDNN says which engines it offers there. Nothing is computed, so only refusals show.
cuDNN needs some libcuda.so.1 for this, such as the one from `write_stub_driver`.
"""

import collections
import json
import math
import re
import subprocess
import sys
import types
from ctypes import c_void_p

import pytest
import stand_in
from cuda.bindings import driver

from conformance import targets
from conformance.judging import checks
from conformance.judging.arena import Arena
from conformance.operations import OPERATIONS
from cudnn_ctypes import LibraryError, StatusError, raw
from cudnn_ctypes._graph import backend, engines
from cudnn_ctypes._install import loader

COMPILED = 1  # plans; each takes half a second, so the others stop at the heuristics' answer
_SHARED_KIB = {60: 48, 70: 96, 75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}


def write_stub_driver(folder):
    """Like the toolkit's stub, every function returns CUDA_ERROR_STUB_LIBRARY."""
    names = [name for name in dir(driver) if re.match("cu[A-Z]", name)]
    symbols = {name + ending for name in names for ending in ("", "_v2", "_ptsz")}
    text = "".join(f"int {symbol}() {{ return 34; }}\n" for symbol in symbols)
    words = ["cc", "-xc", "-", "-shared", "-fPIC", "-w", "-o", folder / "libcuda.so.1"]
    subprocess.run(words, input=text, text=True, check=True)


def facts_of(sm):
    facts = {
        "deviceVer": 10 * sm,
        "deviceName": f"sm_{sm}",
        "multiProcessorCount": 80,
        "warpSize": 32,
        "maxSharedMemoryPerBlock": 48 * 1024,
        "maxSharedMemoryPerBlockOptin": _SHARED_KIB[sm] * 1024,
        "reservedSharedMemoryPerBlock": 1024 * (sm >= 80),
        "maxRegistersPerSM": 2**16,
        "regsPerBlock": 2**16,
        "maxCtasPerSM": 16,
        "maxThreadsPerBlock": 1024,
        "maxThreadsPerSM": 1024,
        "maxBlockSize": [1024, 1024, 64],
        "maxGridSize": [2**31 - 1, 65535, 65535],
        "totalGlobalMem": 2**34,
        "l2CacheSize": 2**22,
        "smClockRateKHz": 1_500_000,
        "memClockRateKHz": 5_000_000,
        "memoryBusWidth": 256,
        "supportCoopLaunch": 1,
        "driverVer": 12090,
    }
    zeros = "smCountOrigin oversizedSharedMemoryPerBlock pciDeviceId isTccDriver cudaDeviceId"
    return json.dumps(facts | dict.fromkeys(zeros.split(), 0))


def described(sm):
    text = facts_of(sm).encode()
    device = backend.Descriptor("DEVICEPROP")
    name = raw.CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION
    raw.cudnnBackendSetAttribute(device.pointer, name, raw.CUDNN_TYPE_CHAR, len(text), text)
    raw.cudnnBackendFinalize(device.pointer)
    return device


def install(patch, sm, trouble):
    """The stand-in's driver and legacy calls, with cuDNN's own planning of graphs."""
    real_graph, real_descriptor = engines.Graph, backend.Descriptor
    fake = stand_in.install(patch)
    fake.driver.attributes |= {"MAJOR": sm // 10, "MINOR": sm % 10}
    device, to_compile = described(sm), iter(range(COMPILED))

    def descriptor(kind, **attributes):
        if kind in ("OPERATIONGRAPH", "EXECUTION_PLAN"):
            del attributes["handle"]
        if kind in ("ENGINE", "ENGINEHEUR", "EXECUTION_PLAN"):
            attributes["deviceprop"] = device
        if kind != "EXECUTION_PLAN":
            return real_descriptor(kind, **attributes)
        if trouble:
            raw.check("cudnnBackendFinalize", 4001)  # COMPILATION_FAILED
        if next(to_compile, None) is not None:
            try:
                real_descriptor(kind, **attributes)
            except StatusError as error:
                if "cuLibraryLoadData" not in error.detail:  # it compiled, and met the stub
                    raise
        return types.SimpleNamespace(pointer=c_void_p(), value=lambda name: 0)

    def no_nvrtc():
        raise LibraryError("libnvrtc.so.12 is missing")

    patch.setattr(engines, "Graph", real_graph)
    patch.setattr(engines, "Descriptor", descriptor)
    patch.setattr(stand_in.stand_in_graph, "execute", lambda *_: None)
    for name in stand_in.kernels.__all__:
        patch.setattr(stand_in.kernels, name, lambda *_, **__: None)
    patch.setattr(checks, "stop_if_context_is_lost", lambda error: None)
    if trouble:
        architectures = {"no NVRTC": no_nvrtc, "old NVRTC": lambda: (70, 75, 80, 90)}
        patch.setattr(loader, "nvrtc_architectures", architectures.get(trouble, lambda: (sm,)))


def graph_cases(*operations):
    """The small cases that may use a graph. The data plays no part in planning."""
    cases = (case for name in operations for case in OPERATIONS[name].cases())
    plain = (case for case in cases if not case.options.keys() & {"data", "dy", "chained"})
    return [case for case in plain if math.prod(case.shape) < 5000]


def outcomes(step):
    """Count, by dtype, the cases that are planned, declined for a reason, or failed."""
    found = collections.defaultdict(collections.Counter)
    shared, convolutions = graph_cases("activation", "pool"), graph_cases("convolution")
    for index, name in enumerate(targets.CUDNN_TARGETS):
        target = targets.load(name)
        cases = shared + convolutions * (name == "cudnn-arrays")  # the others run their engines
        for case in cases[index::step]:
            try:
                findings = checks.attempt(target, case, Arena(case))
                outcome = f"FAILED {name} {case.id}: {findings[0]}" if findings else "planned"
            except NotImplementedError as reason:
                outcome = str(reason)
            found[outcome][case.dtype] += 1
    return found


if __name__ == "__main__":
    sm, step, trouble = sys.argv[1:]
    install(pytest.MonkeyPatch(), int(sm), trouble)
    print(json.dumps(outcomes(int(step)), indent=1))
