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

Prepared = list[tuple[str, Callable[[], int]]]  # functions' names, and their launches

# Destroying a handle waits for the whole device and breaks graph captures, so they are reused.
_idle: dict[int, list[Handle]] = defaultdict(list)
_all: list[Handle] = []  # or the collector would close a handle before its lease gives it back
_private_streams: dict[Handle, int] = {}


class Lease:
    """The sole use of a handle, for as long as this object lives."""

    def __init__(self, device: int) -> None:
        self._pool, self.lock = _idle[device], threading.RLock()
        try:
            self.handle = self._pool.pop()
        except IndexError:
            self.handle = Handle(device)
            _all.append(self.handle)

    @property
    def private_stream(self) -> int:
        """A stream for timing, which waits for no other and is never destroyed."""
        if self.handle not in _private_streams:
            flags = _cuda.driver().CUstream_flags.CU_STREAM_NON_BLOCKING
            _private_streams[self.handle] = int(_cuda.call("cuStreamCreate", flags))
        return _private_streams[self.handle]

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
    plan: Plan, operands: Sequence[Operand], stream: int, lease: Lease, result: object = None
) -> Callable[[], object]:
    """Return a function that runs `plan` on `stream`, and returns `result`."""
    handle, device, lock = lease.handle, lease.handle._device, lease.lock
    workspace = -(-max([call.workspace for call in plan.calls], default=0) // 256) * 256
    bases = [operand.base for operand in operands]
    prepared: dict[int, Prepared] = {}

    def prepare(scratch: int) -> Prepared:
        if scratch not in prepared:  # the pool mostly hands out the same address again
            prepared.clear()
            addresses = [*bases, scratch, scratch + workspace]
            prepared[scratch] = [(c.function, c.prepare(handle, addresses)) for c in plan.calls]
        return prepared[scratch]

    def general() -> object:
        with device.active(), lock, ordered(operands, stream):
            lease.handle.stream = stream
            scratch = Memory(workspace + plan.scratch, device, stream, scratch=True)
            try:
                for function, call in prepare(scratch.address):
                    raw.check(function, call())
            finally:
                del scratch  # now, while a capture that allocated it is still going on
        return result

    if workspace or plan.scratch or needs_ordering(operands, stream):
        return general
    calls, current_context = prepare(0), _cuda.driver().cuCtxGetCurrent

    def quick() -> object:
        if not current_context()[1] == device.context:  # noqa: SIM201  (== is the quicker one)
            return general()
        with lock:  # bound steps share a handle, and threads may share a step
            if handle._stream != stream:
                handle.stream = stream
            for function, call in calls:
                if status := call():
                    raw.check(function, status)
        return result

    return quick
