"""Running many engines on one copy of an arena, and comparing on the GPU.

Nothing waits until the last engine has run. Workers share the GPU, so a wait costs far more than
a small kernel does.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cudnn_ctypes as cudnn
from conformance.judging.arena import Arena
from conformance.targets.base import Candidate, Sighting
from conformance.targets.placement import WORKSPACE_GUARD, Gpu, GuardedWorkspace
from cudnn_ctypes._internal.calls import compiler
from cudnn_ctypes._internal.machine import cuda

RUNS = 2
# From here on kernels take most of the time, and a run that is exact in every element is enough.
LARGE_BYTES = 2**25
_CHUNK = 16  # bytes
_MOST_THREADS = 2**18
_SIGHTING = np.dtype([("strays", "u8"), ("error", "f8"), ("digest", "u8"), ("has_run", "u8")])


def screen(
    gpu: Gpu,
    handle: cudnn.Handle,
    arena: Arena,
    expect: Callable[[], None],
    candidates: Sequence[Candidate],
) -> list[list[Sighting] | None]:
    """See `EngineTarget.screen`. The outputs must have one dtype."""
    format, size = arena.regions[arena.written[0]].tensor.format, arena.size
    source = compiler.Source(((__package__, "screen.cu"),), "screen", format.dtype)
    try:
        kernel = compiler.kernel(source, gpu.device.ordinal)
    except cudnn.MachineLimitError:
        return [[] for _ in candidates]  # with no NVRTC, the CPU judges each one
    first, host = arena.regions[arena.written[0]].start, arena.memory.ctypes.data
    sightings = np.zeros((len(candidates), RUNS), _SIGHTING)
    memory = gpu.memory(3 * size - first + sightings.nbytes)
    actual, expected = memory.address, memory.address + size
    old, reports = expected + size, expected + 2 * size - first
    memory.copy(actual, host, size)
    cuda.call("cuMemcpyAsync", expected, actual, first, cuda.LEGACY_STREAM)
    cuda.call("cuMemcpyAsync", old, actual + first, size - first, cuda.LEGACY_STREAM)
    cuda.call("cuMemsetD8Async", reports, 0, sightings.nbytes, cuda.LEGACY_STREAM)
    expect()
    memory.copy(expected + first, host + first, size - first)
    workspace = GuardedWorkspace(max(c.launchable.workspace for c in candidates), gpu.device)
    call = compiler.packed(actual, expected, old, size // _CHUNK, first // _CHUNK, format.poison)
    threads = min(_MOST_THREADS, max(size // _CHUNK, WORKSPACE_GUARD))
    statuses = [0] * len(candidates)

    def run(index: int, turns: range) -> None:
        launchable = candidates[index].launchable
        launch = launchable.prepare(handle).at([actual, workspace.address, 0])
        for turn in turns:
            workspace.poison(launchable.workspace)
            statuses[index] = launch() or statuses[index]
            report = reports + (index * RUNS + turn) * _SIGHTING.itemsize
            place = workspace.address, launchable.workspace, WORKSPACE_GUARD, report
            comparison = compiler.prepared(kernel, threads, call, compiler.packed(*place))
            comparison.check(comparison.start())

    turns = [RUNS if size < LARGE_BYTES else 1] * len(candidates)
    for index, count in enumerate(turns):
        run(index, range(count))
    memory.copy(sightings.ctypes.data, reports, sightings.nbytes)
    if size >= LARGE_BYTES:
        for index in np.flatnonzero(sightings["error"][:, 0]).tolist():
            run(index, range(1, RUNS))
            turns[index] = RUNS
        memory.copy(sightings.ctypes.data, reports, sightings.nbytes)
    return [_sightings(statuses[i], sightings[i, :count].tolist()) for i, count in enumerate(turns)]


def _sightings(status: int, runs: list[Any]) -> list[Sighting] | None:
    if is_declined(status):
        return None
    if status:
        return [Sighting(0, math.inf, status)]
    if not all(has_run for *_, has_run in runs):
        return []
    return [Sighting(strays, error, digest) for strays, error, digest, _ in runs]


def is_declined(status: int) -> bool:
    """Some engines say only at the launch that they do not support a problem."""
    return bool(status // 1000 * 1000 == cudnn.raw.CUDNN_STATUS_NOT_SUPPORTED)
