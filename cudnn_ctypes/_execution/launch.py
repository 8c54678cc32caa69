"""Running a plan on any arrays of its layouts, with as little Python as possible on each call."""

import ctypes
from collections.abc import Callable, Sequence
from typing import TypeAlias

from cudnn_ctypes._device import captures, cuda
from cudnn_ctypes._device.interop import Operand
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.operands import needs_ordering, ordered
from cudnn_ctypes._execution.tasks import Plan
from cudnn_ctypes._legacy.leases import Lease

# It takes the address of each array's first element, in a list that nothing changes afterwards.
Run: TypeAlias = Callable[[list[int]], object]


def launcher(
    plan: Plan,
    operands: Sequence[Operand],
    stream: int,
    lease: Lease,
    result: object = None,
    stream_owner: object = None,
) -> Run:
    """Return a function that runs `plan` on `stream`, and returns `result`.

    Given an object that keeps the stream alive, it keeps even a large workspace between the calls.
    """
    handle, device, lock = lease.handle, lease.handle._device, lease.lock
    workspace = -(-max([item.workspace for item in plan.launches], default=0) // 256) * 256
    size, launches = workspace + plan.scratch, [item.prepare(handle) for item in plan.launches]
    starts = [(launch.start, launch.check) for launch in launches]
    on_moves = [launch.on_move for launch in launches if launch.on_move]
    kernel_owners = [launch.kernel_owner for launch in launches if launch.kernel_owner]
    slots = [
        (pointer, buffer, offset - (operands[buffer].misalignment if buffer >= 0 else 0))
        for launch in launches
        for pointer, buffer, offset in launch.slots
    ]
    placed: list[int] | None = None  # what the slots hold, unless `general` wrote them

    def place(addresses: list[int], scratch: int) -> None:
        buffers = [*addresses, scratch, scratch + workspace]
        for pointer, buffer, offset in slots:
            pointer.value = buffers[buffer] + offset
        for on_move in on_moves:
            on_move()

    def general(addresses: list[int]) -> object:
        nonlocal placed
        # Naming the lease keeps it alive, or its handle would go to another thread.
        with device.active(), lease.lock, ordered(operands, stream):
            handle.stream, placed = stream, None
            for owner in kernel_owners if cuda.is_capturing(stream) else ():
                captures.hold(stream, owner)
            scratch = Memory(size, device, stream, scratch=True)
            try:
                place(addresses, scratch.address)
                for start, check in starts:
                    check(start())
            finally:
                del scratch  # now, while a capture that allocated it is still going on
        return result

    if needs_ordering(operands, stream):
        return general
    kept = lease.workspace(size, stream, stream_owner) if size else None
    if size and not kept:
        return general
    minds_captures = bool(stream and (kept or kernel_owners))
    context, get_context = ctypes.c_void_p(), cuda.symbol("cuCtxGetCurrent")
    into_context = ctypes.byref(context)

    def quick(addresses: list[int]) -> object:
        nonlocal placed
        with lock:  # bound steps share a handle, and threads may share a step
            get_context(into_context)
            if context.value != device.context or (minds_captures and cuda.is_capturing(stream)):
                return general(addresses)
            if handle._stream != stream:
                handle.stream = stream
            if addresses != placed:
                placed = None  # an interrupt may leave the slots half written
                place(addresses, kept.address if kept else 0)
                placed = addresses
            for start, check in starts:
                if status := start():
                    check(status)
        return result

    return quick
