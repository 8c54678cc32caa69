"""Turning any GPU array into a fingerprint.

CuPy and PyTorch are read directly. That is several times quicker than through DLPack, and it tells
us their current stream, to which their allocators answer.
"""

import functools
import math
import operator
import sys
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np

from cudnn_ctypes._device import cuda, cupy_arrays, torch_arrays
from cudnn_ctypes._device.array import DeviceArray
from cudnn_ctypes._device.interop import (
    ABSENT,
    ELSEWHERE,
    ON_HOST,
    ArrayLibrary,
    Fingerprint,
    Glance,
    Reader,
)
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._errors import ArgumentTypeError


def _own_layout(array: DeviceArray) -> object:
    memory, view = array._memory, array._view
    return view[0], view[1], array._dtype, memory.device, memory.stream, memory.in_graph


def _own_glances(arrays: Sequence[DeviceArray]) -> list[Glance]:
    if any(array._memory.in_graph for array in arrays):
        return []  # reading these waits for the graph's replays
    return [functools.partial(_own_layout, array) for array in arrays]


OWN = ArrayLibrary(
    byte_strides=False,
    stream_owner=lambda array: array._memory.stream_owner,
    glances=_own_glances,
    address=operator.attrgetter("_address"),
)
_NUMBA = ArrayLibrary(byte_strides=True, stream_owner=lambda array: array.stream)
_JAX = ArrayLibrary(
    byte_strides=False,
    orders_memory=False,
    immutable=True,
    bytes_left=lambda array: 0 if array.is_deleted() else math.inf,
    probes=lambda arrays: [array.is_deleted for array in arrays],
)
_INTERFACE = ArrayLibrary(byte_strides=True, orders_memory=False)


def _read_own(array: DeviceArray) -> Fingerprint:
    memory, view, at = array._memory, array._view, array._address
    device = memory.device.ordinal
    if memory.in_graph:
        memory.wait_for_replays()
    return at, (view[0], view[1], at % ALIGNMENT, array._dtype, device, memory.stream, False, OWN)


def _read_interface(library: ArrayLibrary, array: Any) -> Fingerprint:
    described = array.__cuda_array_interface__
    if described.get("mask") is not None:
        raise ArgumentTypeError("masked arrays are not supported")
    pointer, readonly = described["data"]
    if pointer:
        ordinal = cuda.driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        device = cuda.call("cuPointerGetAttribute", ordinal, pointer)
    else:
        device = cuda.device().ordinal
    shape, strides = tuple(described["shape"]), tuple(described.get("strides") or ())
    dtype, stream = np.dtype(described["typestr"]), cuda.stream_handle(described.get("stream"))
    at = pointer or 0
    return at, (shape, strides, at % ALIGNMENT, dtype, device, stream, readonly, library)


def _dlpack_reader(library: ArrayLibrary) -> Reader:
    from cuda.core.utils import StridedMemoryView

    def read(array: Any) -> Fingerprint:
        if array.__dlpack_device__()[0] not in (2, 13):  # kDLCUDA, kDLCUDAManaged
            return ON_HOST
        # The producer makes the default stream wait for the data; we follow that stream.
        view = StridedMemoryView.from_dlpack(array, cuda.LEGACY_STREAM)
        at, device, readonly = view.ptr, view.device_id, view.readonly or library.immutable
        strides = view.strides or ()
        return at, (view.shape, strides, at % ALIGNMENT, view.dtype, device, 0, readonly, library)

    return read


def _read_none(_: None) -> Fingerprint:
    return 0, ABSENT


def _read_other(array: Any) -> Fingerprint:
    if hasattr(array, "__cuda_array_interface__"):
        return _read_interface(_INTERFACE, array)
    return ON_HOST


class _Readers(dict[type, Reader]):
    def __missing__(self, kind: type) -> Reader:
        libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
        reader: Reader = _read_other
        if kind is NoneType:
            reader = _read_none
        elif issubclass(kind, DeviceArray):
            reader = _read_own
        elif "torch" in libraries and issubclass(kind, sys.modules["torch"].Tensor):
            reader = torch_arrays.reader()
        elif "cupy" in libraries and issubclass(kind, sys.modules["cupy"].ndarray):
            reader = cupy_arrays.reader()
        elif "numba" in libraries and hasattr(kind, "__cuda_array_interface__"):
            reader = functools.partial(_read_interface, _NUMBA)
        elif hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray):
            reader = _dlpack_reader(_JAX if libraries & {"jax", "jaxlib"} else ELSEWHERE)
        if len(self) >= 64:
            self.clear()
        self[kind] = reader
        return reader


READERS = _Readers()
