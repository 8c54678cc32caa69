"""GPU memory, allocated and freed in stream order."""

import contextlib
import ctypes
import functools
import sys
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cudnn_ctypes import _cuda
from cudnn_ctypes._arguments import DType
from cudnn_ctypes._views import View

KEPT_BYTES = 2**28  # freed memory that the pool holds on to, for the next allocation


@functools.cache
def _pool(ordinal: int) -> Any:
    # A pool of our own: the device's default pool, and its settings, belong to everybody.
    driver = _cuda.driver()
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    with _cuda.outside_capture():
        pool = _cuda.call("cuMemPoolCreate", properties)
        _cuda.call("cuMemPoolSetAttribute", pool, threshold, driver.cuuint64_t(KEPT_BYTES))
    return pool


class _Block(NamedTuple):
    address: int
    device: _cuda.Device
    stream: int
    stream_owner: object
    exported: bool

    def free(self) -> None:
        with self.device.active():
            if self.exported:
                _cuda.call("cuCtxSynchronize")
            _cuda.call("cuMemFreeAsync", self.address, self.stream or _cuda.LEGACY_STREAM)


# Freeing older memory would break a graph capture, so it waits for the next allocation outside one.
_deferred: deque[_Block] = deque()
_captured: "weakref.WeakSet[Memory]" = weakref.WeakSet()


class Memory:
    """One allocation, which belongs to one stream."""

    address = 0
    exported = False  # another library has seen it, and may use it on any stream

    def __init__(self, size: int, device: _cuda.Device, stream: int, owner: object = None) -> None:
        self.device = device
        self.stream = stream
        self.stream_owner = owner  # the stream must outlive the memory
        if not size:
            return
        with device.active():
            self._in_capture = _cuda.is_capturing(stream)
            if self._in_capture:
                _captured.add(self)
            elif stream == _cuda.PER_THREAD_STREAM:
                self.stream = 0  # to another thread, that handle means another stream
            with contextlib.suppress(IndexError):
                while _deferred and not self._near_a_capture():
                    _deferred.popleft().free()
            pool, handle = _pool(device.ordinal), self.stream or _cuda.LEGACY_STREAM
            self.address = int(_cuda.call("cuMemAllocFromPoolAsync", size, pool, handle))

    def _near_a_capture(self) -> bool:
        streams = {self.stream, *[memory.stream for memory in _captured]}
        return any(map(_cuda.is_capturing, streams))

    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        if not self.address or exiting() or _cuda.forked:
            return
        block = _Block(self.address, self.device, self.stream, self.stream_owner, self.exported)
        with self.device.active():
            if self._in_capture and _cuda.is_capturing(self.stream):
                block._replace(exported=False).free()  # the graph frees what it allocates
            elif (self.stream or _captured) and self._near_a_capture():
                _deferred.append(block)
            else:
                block.free()

    def copy(self, destination: int, source: int, size: int) -> None:
        """Copy bytes between this memory and the host, and wait until they have arrived."""
        if size:
            with self.device.active():
                handle = self.stream or _cuda.LEGACY_STREAM
                _cuda.call("cuMemcpyAsync", destination, source, size, handle)
                _cuda.call("cuStreamSynchronize", handle)


def phantom(address: int, view: View, dtype: DType, owner: object = None) -> NDArray[Any]:
    """A NumPy array over GPU memory, for NumPy's index arithmetic. It must never be read."""
    low, high = view.bounds
    base: Any = (ctypes.c_char * ((high - low) * dtype.itemsize or 1)).from_address(
        address + low * dtype.itemsize or 1
    )
    base.owner = owner
    strides = [step * dtype.itemsize for step in view.strides]
    return np.ndarray(view.shape, dtype, base, (view.offset - low) * dtype.itemsize, strides)
