"""Choosing the fastest of several plans."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import ArrayLibrary, Operand
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._errors import DeviceError, StatusError
from cudnn_ctypes._execution.launch import launcher
from cudnn_ctypes._execution.tasks import Plan
from cudnn_ctypes._legacy.leases import Lease

ROUNDS, LAUNCHES = 3, 4
FILLER = 0x3C  # as every byte, an ordinary number in each float type


def fastest(plans: Sequence[Plan], operands: Sequence[Operand], lease: Lease) -> Plan:
    """Time the plans on scratch copies of the operands' layouts, on a stream of their own."""
    if len(plans) == 1:
        return plans[0]
    with lease.lock:
        times = _times(plans, operands, lease, lease.private_stream)
    return plans[times.index(min(times))]


def _times(
    plans: Sequence[Plan], operands: Sequence[Operand], lease: Lease, stream: int
) -> list[float]:
    times = [float("inf")] * len(plans)
    memories, stand_ins = [], []
    for operand in operands:
        low, high = operand.extent
        low -= low % 256
        try:
            memories.append(Memory(high - low, lease.handle._device, stream))
        except DeviceError:
            return times  # no room to time them: the first will do
        cuda.call("cuMemsetD8Async", memories[-1].address, FILLER, high - low, stream)
        base, library = memories[-1].address - low, ArrayLibrary(byte_strides=False)
        stand_ins.append(operand._replace(base=base, stream=stream, library=library))
    launches = [launcher(plan, stand_ins, stream, lease) for plan in plans]
    for _ in range(ROUNDS):
        for index, launch in enumerate(launches):
            with contextlib.suppress(StatusError, DeviceError):  # some fail only at their launch
                times[index] = min(times[index], _milliseconds(launch, stream))
    return times


def _milliseconds(launch: Callable[[], object], stream: int) -> float:
    start, end = (cuda.call("cuEventCreate", 0) for _ in range(2))
    try:
        launch()
        cuda.call("cuEventRecord", start, stream)
        for _ in range(LAUNCHES):
            launch()
        cuda.call("cuEventRecord", end, stream)
        cuda.call("cuEventSynchronize", end)
        elapsed, events = ctypes.c_float(), (ctypes.c_void_p(int(e)) for e in (start, end))
        cuda.call_symbol("cuEventElapsedTime", ctypes.byref(elapsed), *events)
        return elapsed.value
    finally:
        for event in start, end:
            cuda.call("cuEventDestroy", event)
