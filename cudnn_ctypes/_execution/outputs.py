"""The outputs that a caller leaves to be allocated."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.array import array_over
from cudnn_ctypes._device.interop import Allocate, Operand
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.operands import chosen_stream
from cudnn_ctypes._device.readers import OWN
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.planning import results


class NewOutput(NamedTuple):
    operand: Operand  # with no address
    allocator: Callable[[View, DType, int], Allocate]

    def allocate_as(self, view: View) -> Allocate:
        return self.allocator(view, self.operand.dtype, self.operand.device)


def new_outputs(
    function: ArrayFunction[Any], options: Any, given: Mapping[str, Operand], stream: int | None
) -> dict[str, NewOutput]:
    """Those that are not given. They go to an input's library, or else on the call's stream."""
    if not (names := [name for name in function.outputs if name not in given]):
        return {}
    tensors, inputs = results(function, options, given), [given[name] for name in function.inputs]
    for name, option in function.updated(options).items():
        if name in names:
            raise ArgumentError(f"{option} uses the old contents of {name}, so it needs out=")
    model, allocator = _source(inputs, stream)
    views = {name: tensors[name].view._replace(buffer=function.names.index(name)) for name in names}
    return {
        name: NewOutput(Operand(0, view, tensors[name].dtype, *model), allocator)
        for name, view in views.items()
    }


def _source(
    inputs: Sequence[Operand], stream: int | None
) -> tuple[Any, Callable[[View, DType, int], Allocate]]:
    """The new operands' device, stream, read-only flag and library; and their allocator."""
    for operand in inputs:
        if allocator := operand.library.allocator:
            return (operand.device, operand.stream, False, operand.library), allocator
    handle, index = chosen_stream(inputs) if stream is None else (stream, None)

    def owner(arrays: Sequence[Any], given: Any) -> object:
        return given if index is None else inputs[index].library.stream_owner(arrays[index])

    home = 0 if handle == cuda.PER_THREAD_STREAM else handle  # as `Memory` has it
    return (inputs[0].device, home, False, OWN), functools.partial(_own_allocator, handle, owner)


def _own_allocator(
    stream: int, owner: Callable[..., object], view: View, dtype: DType, ordinal: int
) -> Allocate:
    size, device = view.size * dtype.itemsize, cuda.device(ordinal)
    view = View(view.shape, view.strides)

    def allocate(arrays: Sequence[Any], given: Any) -> tuple[Any, int]:
        memory = Memory(size, device, stream, owner(arrays, given))
        return array_over(memory, view, dtype), memory.address

    return allocate
