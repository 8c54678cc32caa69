"""Running a plan on particular arrays, with as little Python as possible on each call."""

from collections.abc import Callable, Sequence

from cudnn_ctypes import raw
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import Operand
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.operands import needs_ordering, ordered
from cudnn_ctypes._execution.tasks import Plan
from cudnn_ctypes._legacy.leases import Lease

Prepared = list[tuple[str, Callable[[], int]]]  # functions' names, and their launches


def launcher(
    plan: Plan,
    operands: Sequence[Operand],
    stream: int,
    lease: Lease,
    result: object = None,
    stream_owner: object = None,
) -> Callable[[], object]:
    """Return a function that runs `plan` on `stream`, and returns `result`.

    Given an object that keeps the stream alive, it keeps cuDNN's workspace between the calls.
    """
    handle, device, lock = lease.handle, lease.handle._device, lease.lock
    workspace = -(-max([item.workspace for item in plan.launches], default=0) // 256) * 256
    bases = [operand.base for operand in operands]
    prepared: dict[int, Prepared] = {}

    def prepare(scratch: int) -> Prepared:
        if scratch not in prepared:  # the pool mostly hands out the same address again
            prepared.clear()
            addresses = [*bases, scratch, scratch + workspace]
            prepared[scratch] = [(c.function, c.prepare(handle, addresses)) for c in plan.launches]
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

    if needs_ordering(operands, stream):
        return general
    kept = None
    if workspace and stream_owner is not None and stream != cuda.PER_THREAD_STREAM:
        with device.active():
            if not cuda.is_capturing(stream):
                kept = lease.workspace(workspace + plan.scratch, stream, stream_owner)
    if (workspace or plan.scratch) and not kept:
        return general
    calls, current_context = prepare(kept.address if kept else 0), cuda.driver().cuCtxGetCurrent

    def quick() -> object:
        if not current_context()[1] == device.context:  # noqa: SIM201  (== is the quicker one)
            return general()
        if kept and stream and cuda.is_capturing(stream):  # a graph needs a workspace of its own
            return general()
        with lock:  # bound steps share a handle, and threads may share a step
            if handle._stream != stream:
                handle.stream = stream
            for function, call in calls:
                if status := call():
                    raw.check(function, status)
        return result

    return quick
