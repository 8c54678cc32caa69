"""What a call needs to know of any library's GPU array."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cudnn_ctypes._arguments import DType, data_type
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError

# All that a plan depends on, in the library's own terms. It is a plain tuple, cheap to make and to
# hash: shape, strides (empty if packed), and then pointer % ALIGNMENT, dtype, device, stream,
# read-only and library.
Layout: TypeAlias = tuple[Any, Any, int, Any, int, int, bool, "ArrayLibrary"]
Fingerprint: TypeAlias = tuple[int, Layout]  # with the first element's address
Reader: TypeAlias = Callable[[Any], Fingerprint]
# Given a call's arrays and its `stream` argument, a new array and its address.
Allocate: TypeAlias = Callable[[Sequence[Any], Any], tuple[Any, int]]
Probe: TypeAlias = Callable[[], object]
Glance: TypeAlias = functools.partial[object]  # a probe that can be put to other arrays


@dataclass(frozen=True, eq=False)
class ArrayLibrary:
    """How a library's arrays relate to streams and memory."""

    byte_strides: bool
    # The array's stream is also the one on which the library will next use or reuse its memory.
    orders_memory: bool = True
    immutable: bool = False
    has_current_stream: bool = False
    # Given an array, the object that keeps its stream alive.
    stream_owner: Callable[[Any], object] = lambda array: None
    # Given a packed view, a dtype and a device, a way to get such arrays from the library.
    allocator: Callable[[View, DType, int], Allocate] | None = None
    # Tells the library that we are about to write to some arrays.
    on_write: Callable[[Sequence[Any]], object] | None = None
    # For arrays whose memory can be taken from them: the bytes left from the first element on.
    bytes_left: Callable[[Any], float] | None = None
    # Given distinct arrays, quick functions of them. Others of their types that give the same
    # results have the same layouts, but for alignment. With none, each call reads its arrays.
    glances: Callable[[Sequence[Any]], list[Glance]] = lambda arrays: []
    address: Callable[[Any], int] | None = None  # it goes with `glances`
    # Given distinct arrays, quick functions whose results change if the arrays or their stream do.
    # With none, a bound step reads the arrays again.
    probes: Callable[[Sequence[Any]], Sequence[Probe]] = lambda arrays: []


ELSEWHERE = ArrayLibrary(byte_strides=False, orders_memory=False)
ON_HOST: Fingerprint = 0, ((), (), 0, None, -1, 0, True, ELSEWHERE)
ABSENT: Layout = ((), (), 0, None, -2, 0, True, ELSEWHERE)  # None's; such an output is allocated


class Operand(NamedTuple):
    """An array, as the planners need it. Its view's offset counts from the aligned `base`."""

    base: int
    view: View
    dtype: DType
    device: int
    stream: int
    readonly: bool
    library: ArrayLibrary

    @property
    def misalignment(self) -> int:
        return self.view.offset * self.dtype.itemsize

    @property
    def pointer(self) -> int:
        return self.base + self.misalignment

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest byte, and one past the highest, counted from `base`."""
        low, high = self.view.bounds
        return low * self.dtype.itemsize, high * self.dtype.itemsize


def decode(name: str, fingerprint: Fingerprint, buffer: int = 0) -> Operand:
    """Check a fingerprint, and bring it into one form."""
    pointer, (shape, strides, _, dtype, device, stream, readonly, library) = fingerprint
    if device < 0:
        raise ArgumentTypeError(f"{name} is not on a GPU: copy a host array there with to_device")
    try:
        dtype = data_type(dtype if isinstance(dtype, np.dtype) else str(dtype).split(".")[-1])
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{name}: {error}") from None
    shape, unit = tuple(shape), dtype.itemsize if library.byte_strides else 1
    if pointer % dtype.itemsize or any(step % unit for step in strides or ()):
        raise ArgumentError(f"{name} is not aligned to the size of its {dtype} elements")
    strides = tuple(step // unit for step in strides) if strides else View.packed(shape).strides
    view = View(shape, strides, pointer % ALIGNMENT // dtype.itemsize, buffer)
    stream = cuda.stream_handle(stream)
    return Operand(pointer - pointer % ALIGNMENT, view, dtype, device, stream, readonly, library)
