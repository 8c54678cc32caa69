"""Running a plan on particular arrays, with as little Python as possible on each call."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

from cudnn_ctypes import _cuda, raw
from cudnn_ctypes._handle import Handle
from cudnn_ctypes._interop import Operand
from cudnn_ctypes._memory import Memory
from cudnn_ctypes._operands import needs_ordering, ordered
from cudnn_ctypes._work import Plan

# Destroying a handle waits for the whole device and breaks graph captures, so they are reused.
_idle: dict[int, list[Handle]] = defaultdict(list)


class Lease:
    """The sole use of a handle, for as long as this object lives."""

    def __init__(self, device: int) -> None:
        self._pool = _idle[device]
        try:
            self.handle = self._pool.pop()
        except IndexError:
            self.handle = Handle(device)

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._pool.append(self.handle)


class _ThreadLeases(threading.local):
    def __init__(self) -> None:
        self.lease = functools.cache(Lease)


_leases = _ThreadLeases()


def thread_lease(device: int) -> Lease:
    return _leases.lease(device)


def launcher(
    plan: Plan,
    operands: Sequence[Operand],
    stream: int,
    lease: Lease,
    result: object = None,
    current_stream: Callable[[], int] | None = None,
    otherwise: Callable[[], object] = lambda: None,
) -> Callable[[], object]:
    """Return a function that runs `plan` on `stream`, and returns `result`.

    When `current_stream` no longer gives what it gives now, it calls `otherwise` instead.
    """
    handle, device = lease.handle, lease.handle._device
    workspace = -(-max((call.workspace for call in plan.calls), default=0) // 256) * 256
    expected = current_stream() if current_stream else None
    bases = [operand.base for operand in operands]
    is_simple = not (workspace or plan.scratch or needs_ordering(operands, stream))
    prepared: dict[int, list[tuple[str, Callable[[], int]]]] = {}

    def prepare(scratch: int) -> list[tuple[str, Callable[[], int]]]:
        if scratch not in prepared:  # the pool mostly hands out the same address again
            prepared.clear()
            addresses = [*bases, scratch, scratch + workspace]
            prepared[scratch] = [(c.function, c.prepare(handle, addresses)) for c in plan.calls]
        return prepared[scratch]

    def general() -> object:
        if current_stream and current_stream() != expected:
            return otherwise()
        with device.active(), ordered(operands, stream):
            lease.handle.stream = stream
            scratch = Memory(workspace + plan.scratch, device, stream)
            for function, call in prepare(scratch.address):
                raw.check(function, call())
        return result

    if not is_simple:
        return general
    calls, current_context = prepare(0), _cuda.driver().cuCtxGetCurrent

    def quick() -> object:
        if (
            handle._stream != stream
            or not current_context()[1] == device.context  # noqa: SIM201  (== is the quicker one)
            or (current_stream and current_stream() != expected)
        ):
            return general()
        for function, call in calls:
            if status := call():
                raw.check(function, status)
        return result

    return quick
