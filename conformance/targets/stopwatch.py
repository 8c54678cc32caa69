"""The GPU's time for one call."""

import cudnn_ctypes as cudnn
from conformance.judging.arena import Arena
from conformance.targets.placement import Gpu, GuardedWorkspace
from cudnn_ctypes._internal.calls import Launchable, Memory, milliseconds
from cudnn_ctypes._internal.machine import cuda

ROUNDS, LAUNCHES = 3, 5
_HEAD_START = 2**26, 16  # bytes to clear, and how often: about half a millisecond


def microseconds(gpu: Gpu, handle: cudnn.Handle, arena: Arena, call: Launchable) -> list[float]:
    """The launches queue up behind other work, so that the host's time for them does not count."""
    memory, workspace = gpu.memory(arena.size), GuardedWorkspace(call.workspace, gpu.device)
    memory.copy(memory.address, arena.memory.ctypes.data, arena.size)
    launch = call.prepare(handle).at([memory.address, workspace.address, 0])
    size, count = _HEAD_START
    ballast, times = Memory(size, gpu.device, 0), []
    cudnn.raw.check(call.function, launch())
    for _ in range(ROUNDS):
        for _ in range(count):
            cuda.call("cuMemsetD8Async", ballast.address, 0, size, cuda.LEGACY_STREAM)
        times.append(1000 * milliseconds({0: launch}, LAUNCHES, cuda.LEGACY_STREAM)[0])
    return times
