"""An arena's copy on the GPU, with every stride, alignment and guard band."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import cudnn_ctypes as cudnn
from conformance.cases.numerics import Array
from conformance.judging.arena import Arena
from cudnn_ctypes._internal.calls import Memory, Tensor, View, array_over
from cudnn_ctypes._internal.machine import cuda

KEPT_BYTES = 2**25  # of GPU memory, reused from case to case
WORKSPACE_GUARD = 2**14  # bytes


class GpuArena(NamedTuple):
    host: Arena
    memory: Memory

    def array(self, array: Array) -> cudnn.DeviceArray:
        return array_over(self.memory, *tensor_in(self.host, array))


def tensor_in(arena: Arena, array: Array) -> Tensor:
    """Where a view of an arena lies in any copy of its memory."""
    strides = tuple(step // array.itemsize for step in array.strides)
    return Tensor(View(array.shape, strides, arena.offset(array)), array.dtype)


class Gpu:
    """The current device, on its default stream."""

    def __init__(self) -> None:
        self.device = cuda.device()
        self._kept = Memory(KEPT_BYTES, self.device, 0)
        self._repeated: Array | None = None  # the host memory that is copied again and again
        self._is_locked = False

    def memory(self, size: int) -> Memory:
        return self._kept if size <= KEPT_BYTES else Memory(size, self.device, 0)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Work on this GPU. That it is full says nothing about cuDNN."""
        try:
            with self.device.active():
                yield
        except cudnn.DeviceError as error:
            if "OUT_OF_MEMORY" in str(error):
                raise MemoryError(f"the GPU's memory is full: {error}") from None
            raise

    @contextlib.contextmanager
    def placed(self, arena: Arena, outputs_only: bool) -> Iterator[GpuArena]:
        """Copy an arena there, and afterwards back. See `Target.run` for `outputs_only`."""
        with self.active():
            size, host = arena.size, arena.memory.ctypes.data
            memory = self.memory(size)
            if outputs_only:
                self._lock_pages(arena.memory)
            outputs = [arena.regions[name] for name in arena.written if outputs_only]
            first = outputs[0].start if outputs else 0  # they lie behind the inputs
            memory.copy(memory.address, host, first or size)
            for tensor, start, stop in outputs:
                width, poison = tensor.format.dtype.itemsize, tensor.format.poison
                fill = f"cuMemsetD{8 * width}"
                cuda.call(fill, memory.address + start, poison, (stop - start) // width)
            yield GpuArena(arena, memory)
            memory.copy(host + first, memory.address + first, size - first)

    def _lock_pages(self, memory: Array) -> None:
        """Let the GPU reach a sweep's memory directly, where the system allows that."""
        if memory is self._repeated:
            return
        if self._repeated is not None and self._is_locked:
            cuda.call("cuMemHostUnregister", self._repeated.ctypes.data)
        self._repeated, self._is_locked = memory, False
        with contextlib.suppress(cudnn.DeviceError):  # then the driver stages each copy
            cuda.call("cuMemHostRegister", memory.ctypes.data, memory.nbytes, 0)
            self._is_locked = True


class GuardedWorkspace:
    """Scratch memory for calls that need up to `size` bytes, between two guard bands."""

    def __init__(self, size: int, device: cuda.Device) -> None:
        self._memory = Memory(size + 2 * WORKSPACE_GUARD, device, 0)
        self.address = self._memory.address + WORKSPACE_GUARD

    def poison(self, size: int) -> None:
        """Fill that much of it and its guards with bytes that are NaN in every float type."""
        total = size + 2 * WORKSPACE_GUARD
        cuda.call("cuMemsetD8Async", self._memory.address, 0xFF, total, cuda.LEGACY_STREAM)

    def strays(self, size: int) -> int:
        """The bytes of those guards that have changed."""
        guards = np.empty((2, WORKSPACE_GUARD), np.uint8)
        for guard, start in zip(guards, (-WORKSPACE_GUARD, size), strict=True):
            self._memory.copy(guard.ctypes.data, self.address + start, WORKSPACE_GUARD)
        return int(np.count_nonzero(guards != 0xFF))
