"""A C call with its arguments converted once, whose addresses are written in place."""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

# A pointer among a call's arguments, with the buffer that it points into and its offset in bytes.
Slot: TypeAlias = tuple[ctypes.c_void_p, int, int]
# ctypes passes what from_param returns as it is, and converts anything else on every call.
as_pointer = ctypes.c_void_p.from_param


class Launch(NamedTuple):
    start: Callable[[], int]  # gives the status
    check: Callable[[int], None]  # raises for a status that is not 0
    slots: Sequence[Slot]
    on_move: Callable[[], None] | None = None  # must follow each change of the slots
    kernel_owner: object = None  # a CUDA graph that captures the launch must keep it alive

    def at(self, addresses: Sequence[int]) -> Callable[[], int]:
        """Point the call at some buffers, and return `start`."""
        for pointer, buffer, offset in self.slots:
            pointer.value = addresses[buffer] + offset
        if self.on_move:
            self.on_move()
        return self.start
