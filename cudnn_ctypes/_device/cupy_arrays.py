"""CuPy's arrays."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device.interop import Allocate, ArrayLibrary, Fingerprint, Glance, Reader
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._device.views import View

_LAYOUT = operator.attrgetter("shape", "strides", "dtype", "data.device_id")
_CHANGEABLE = operator.attrgetter("shape", "strides", "dtype", "data.mem.ptr")


@functools.cache
def reader() -> Reader:
    current_stream = sys.modules["cupy"].cuda.get_current_stream

    def with_stream(look: Callable[[Any], object], arrays: Sequence[Any]) -> list[Glance]:
        device = arrays[0].data.device_id
        stream = functools.partial(lambda: current_stream(device).ptr)
        return [stream, *(functools.partial(look, x) for x in arrays)]

    library = ArrayLibrary(
        byte_strides=True,
        has_current_stream=True,
        stream_owner=lambda x: current_stream(x.data.device_id),
        allocator=_allocator,
        bytes_left=lambda x: math.inf if x.data.mem.ptr else 0,
        glances=functools.partial(with_stream, _LAYOUT),
        address=operator.attrgetter("data.ptr"),
        probes=functools.partial(with_stream, _CHANGEABLE),
    )

    def read(x: Any) -> Fingerprint:
        data = x.data
        at, device = data.ptr, data.device_id
        stream = current_stream(device).ptr
        return at, (x.shape, x.strides, at % ALIGNMENT, x.dtype, device, stream, False, library)

    return read


def _allocator(view: View, dtype: DType, device: int) -> Allocate:
    cupy, shape, size = sys.modules["cupy"], view.shape, view.size * dtype.itemsize
    strides = tuple([step * dtype.itemsize for step in view.strides])
    ndarray, alloc, current_device = cupy.ndarray, cupy.cuda.alloc, cupy.cuda.runtime.getDevice

    def allocate(_arrays: Sequence[Any], _stream: Any) -> tuple[Any, int]:
        if current_device() == device:
            memory = alloc(size)
        else:
            with cupy.cuda.Device(device):
                memory = alloc(size)
        return ndarray(shape, dtype, memory, strides), memory.ptr

    return allocate
