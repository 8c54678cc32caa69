"""An arena's copy on the GPU, with every stride, alignment and guard band."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import cudnn_ctypes as cudnn
from conformance.cases.numerics import Array
from conformance.judging.arena import Arena
from cudnn_ctypes._internal.calls import Memory, Tensor, View, array_over
from cudnn_ctypes._internal.machine import cuda

KEPT_BYTES = 2**25  # of GPU memory, reused from case to case


class GpuArena(NamedTuple):
    host: Arena
    memory: Memory

    def tensor(self, array: Array) -> Tensor:
        """Where a view of the host's arena lies in `memory`."""
        strides = tuple(step // array.itemsize for step in array.strides)
        return Tensor(View(array.shape, strides, self.host.offset(array)), array.dtype)

    def array(self, array: Array) -> cudnn.DeviceArray:
        return array_over(self.memory, *self.tensor(array))


class Gpu:
    """The current device, on its default stream."""

    def __init__(self) -> None:
        self.device = cuda.device()
        self._kept = Memory(KEPT_BYTES, self.device, 0)

    @contextlib.contextmanager
    def placed(self, arena: Arena, outputs_only: bool) -> Iterator[GpuArena]:
        """Copy an arena there, and afterwards back. See `Target.run` for `outputs_only`."""
        with _out_of_memory_as_such(), self.device.active():
            size, host = arena.size, arena.memory.ctypes.data
            memory = self._kept if size <= KEPT_BYTES else Memory(size, self.device, 0)
            outputs = [arena.regions[name] for name in arena.written if outputs_only]
            first = outputs[0].start if outputs else 0  # they lie behind the inputs
            memory.copy(memory.address, host, first or size)
            for tensor, start, stop in outputs:
                width, poison = tensor.format.dtype.itemsize, tensor.format.poison
                fill = f"cuMemsetD{8 * width}"
                cuda.call(fill, memory.address + start, poison, (stop - start) // width)
            yield GpuArena(arena, memory)
            memory.copy(host + first, memory.address + first, size - first)


@contextlib.contextmanager
def _out_of_memory_as_such() -> Iterator[None]:
    """A full GPU says nothing about cuDNN."""
    try:
        yield
    except cudnn.DeviceError as error:
        if "OUT_OF_MEMORY" in str(error):
            raise MemoryError(f"the GPU's memory is full: {error}") from None
        raise
