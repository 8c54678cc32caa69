"""Choosing the fastest of several plans that is right."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Mapping, Sequence

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import ArrayLibrary, Operand
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import DeviceError, StatusError, UnsupportedError
from cudnn_ctypes._execution.launch import launcher
from cudnn_ctypes._execution.tasks import Plan, Task, plan
from cudnn_ctypes._legacy.leases import Lease

# Each round's launches, and how many plans take part: the fastest so far, within `MARGIN`.
ROUNDS = ((1, None), (4, 12), (8, 4), (16, 2))
MARGIN = 3  # times the best time
GUARD = 2**16  # bytes around each scratch array, which an engine may overrun
FILLER = 0x3C  # as every byte, an ordinary number in each float type


def fastest(plans: Sequence[Plan], operands: Sequence[Operand], lease: Lease) -> Plan:
    """Time and try the plans on scratch copies of the operands, on a stream of their own."""
    verdict = View((2,), (1,), buffer=len(operands))
    has_trial = bool(plans[0].launches and plans[0].task.trial(verdict))
    if not plans[0].launches or (len(plans) == 1 and not has_trial):
        return plans[0]
    with lease.lock:
        try:
            bench = _Bench(operands, lease)
        except DeviceError:
            if has_trial:
                raise
            return plans[0]  # no room to time them: the first will do
        times = bench.times(plans) if len(plans) > 1 else [0.0]
        for _, candidate in sorted(zip(times, plans, strict=True), key=lambda pair: pair[0]):
            if not (trial := candidate.task.trial(verdict)) or bench.passes(trial):
                return candidate
    raise UnsupportedError(
        f"none of cuDNN's {len(plans)} configurations for this call is right on exact data: "
        "see `cudnn-conformance run`"
    )


class _Bench:
    """Scratch memory in the layouts of a call's operands."""

    def __init__(self, operands: Sequence[Operand], lease: Lease) -> None:
        self._lease, self._stream = lease, lease.private_stream
        self._memories: list[Memory] = []
        self._operands = [self._stand_in(operand) for operand in operands]

    def _stand_in(self, operand: Operand) -> Operand:
        low, high = operand.extent
        low -= low % 256 + GUARD
        memory = Memory(high + GUARD - low, self._lease.handle._device, self._stream)
        self._memories.append(memory)
        cuda.call("cuMemsetD8Async", memory.address, FILLER, memory.size, self._stream)
        library = ArrayLibrary(byte_strides=False)
        return operand._replace(base=memory.address - low, stream=self._stream, library=library)

    def times(self, plans: Sequence[Plan]) -> list[float]:
        stream, lease, times = self._stream, self._lease, [math.inf] * len(plans)
        addresses = [operand.pointer for operand in self._operands]
        runs = [launcher(item, self._operands, stream, lease, None, lease) for item in plans]
        launches = [functools.partial(run, addresses) for run in runs]
        for count, most in ROUNDS:
            ranked = sorted(range(len(plans)), key=times.__getitem__)[:most]
            racing = {i: launches[i] for i in ranked if times[i] <= MARGIN * min(times)}
            for index, time in milliseconds(racing, count, stream).items():
                times[index] = min(times[index], time)
        return times

    def passes(self, trial: Task) -> bool:
        verdict = (ctypes.c_int64 * 2)()
        memory = Memory(ctypes.sizeof(verdict), self._lease.handle._device, self._stream)
        memory.copy(memory.address, ctypes.addressof(verdict), memory.size)
        operands = [*self._operands, self._operands[0]._replace(base=memory.address)]
        outputs = [self._memories[trial.views[name].buffer] for name in trial.outputs]
        guards = [item.address + at for item in outputs for at in (0, item.size - GUARD)]
        for guard in guards:
            cuda.call("cuMemsetD8Async", guard, FILLER, GUARD, self._stream)
        try:
            run = launcher(plan(trial), operands, self._stream, self._lease, None, self._lease)
            run([operand.pointer for operand in operands])
        except StatusError:
            return False
        memory.copy(ctypes.addressof(verdict), memory.address, memory.size)
        has_run, is_wrong = verdict
        return bool(has_run and not is_wrong) and all(_is_intact(memory, at) for at in guards)


def _is_intact(on_stream: Memory, guard: int) -> bool:
    found = ctypes.create_string_buffer(GUARD)
    on_stream.copy(ctypes.addressof(found), guard, GUARD)
    return found.raw.count(FILLER) == GUARD


def milliseconds(
    launches: Mapping[int, Callable[[], object]], count: int, stream: int
) -> dict[int, float]:
    """The time of each launch that works, as the mean of `count`. It waits once, for them all."""
    with contextlib.ExitStack() as events:

        def mark() -> ctypes.c_void_p:
            events.callback(cuda.call, "cuEventDestroy", event := cuda.call("cuEventCreate", 0))
            cuda.call("cuEventRecord", event, stream)
            return ctypes.c_void_p(int(event))

        spans, times, elapsed = {}, {}, ctypes.c_float()
        for index, launch in launches.items():
            with contextlib.suppress(StatusError, DeviceError):  # some fail at their launch
                launch()
                start = mark()
                for _ in range(count):
                    launch()
                spans[index] = start, mark()
        cuda.call("cuStreamSynchronize", stream)
        for index, span in spans.items():
            cuda.call_symbol("cuEventElapsedTime", ctypes.byref(elapsed), *span)
            times[index] = elapsed.value / count
        return times
