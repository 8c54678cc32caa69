"""GPU memory, allocated and freed in stream order."""

import contextlib
import ctypes
import functools
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device import captures, cuda
from cudnn_ctypes._device.views import View

KEPT_BYTES = 2**28  # freed memory that the pool holds on to, for the next allocation
# Small blocks of the default stream are reused at once, as the pool takes longer than a small call.
LARGEST_SPARE, MOST_SPARES = 2**18, 16  # bytes; and blocks of each size, which is a power of two


@functools.cache
def _pool(ordinal: int) -> Any:
    # A pool of our own: the device's default pool, and its settings, belong to everybody.
    driver = cuda.driver()
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    pool = cuda.call("cuMemPoolCreate", properties)
    cuda.call("cuMemPoolSetAttribute", pool, threshold, driver.cuuint64_t(KEPT_BYTES))
    return pool


# Allocations that are no longer in use, until they can be freed without ending a capture.
_unused: deque[Callable[[], bool]] = deque()
_spares: dict[tuple[int, int], list[int]] = defaultdict(list)  # addresses, by device and size


class _Allocation:
    """Some GPU memory, which is freed when its last user, or captured graph, has gone."""

    address = 0
    exported = False  # another library has seen it, and may use it on any stream
    is_graph_node = False  # then the graph frees it
    spares: list[int] | None = None  # where its address may go, in place of being freed

    def __init__(self, device: cuda.Device, stream: int, owner: object, is_pooled: bool) -> None:
        self._place = device, stream, owner  # the stream must outlive the memory
        self._is_pooled = is_pooled

    def allocate(self, size: int) -> None:
        device, stream, _ = self._place
        with device.active(), cuda.outside_capture():
            if self._is_pooled:
                pool, handle = _pool(device.ordinal), stream or cuda.LEGACY_STREAM
                self.address = int(cuda.call("cuMemAllocFromPoolAsync", size, pool, handle))
            else:
                self.address = int(cuda.call("cuMemAlloc", size))

    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        if not self.address or exiting() or cuda.forked:
            return
        if self.spares is not None and len(self.spares) < MOST_SPARES and not self.exported:
            self.spares.append(self.address)
            return
        address, (device, stream, owner) = self.address, self._place

        def free_in_order(_owner: object = owner) -> None:
            cuda.call("cuMemFreeAsync", address, stream or cuda.LEGACY_STREAM)

        if not self._is_pooled:
            when_idle(device, lambda: cuda.call("cuMemFree", address))
        elif self.exported:
            when_idle(device, free_in_order, stream)
        else:
            is_node = self.is_graph_node
            _soon(device, lambda: is_node or not captures.involves(stream), free_in_order)


def when_idle(device: cuda.Device, release: Callable[[], object], stream: int = 0) -> None:
    """Wait for the device and call `release`: now, or after the captures that this would end."""

    def may_wait() -> bool:
        return not (captures.involves(stream) or captures.in_progress(device.ordinal))

    def wait_and_release() -> None:
        cuda.call("cuCtxSynchronize")
        release()

    _soon(device, may_wait, wait_and_release)


def _soon(device: cuda.Device, is_safe: Callable[[], bool], release: Callable[[], None]) -> None:
    def attempt() -> bool:
        with device.active(), cuda.outside_capture():
            if safe := is_safe():
                release()
        return safe

    if not attempt():
        _unused.append(attempt)


def _free_unused() -> None:
    captures.release_finished()
    with contextlib.suppress(IndexError):  # another thread took the last one
        for _ in range(len(_unused)):
            if not (attempt := _unused.popleft())():
                _unused.append(attempt)
                break


class Memory:
    """One allocation, which belongs to one stream.

    During a capture, `scratch` memory becomes part of the graph. Any other stays at its address
    for as long as the graph lives, so that every replay finds it.
    """

    address = 0
    in_graph = False  # replays write it, on streams that we do not know

    def __init__(
        self,
        size: int,
        device: cuda.Device,
        stream: int,
        owner: object = None,
        scratch: bool = False,
    ) -> None:
        self.size, self.device, self.stream, self.stream_owner = size, device, stream, owner
        if not size:
            return
        is_capturing = False
        if stream:
            with device.active():
                is_capturing = cuda.is_capturing(stream)
            if is_capturing:
                captures.note(stream, self)
            elif stream == cuda.PER_THREAD_STREAM:
                self.stream = 0  # to another thread, that handle means another stream
        if _unused or captures.holds_anything():
            _free_unused()
        is_pooled = cuda.has_memory_pools(device.ordinal) and (scratch or not is_capturing)
        self._allocation = allocation = _Allocation(device, self.stream, owner, is_pooled)
        if not stream and size <= LARGEST_SPARE:
            size = 1 << (size - 1).bit_length()
            allocation.spares = spares = _spares[device.ordinal, size]
            try:
                self.address = allocation.address = spares.pop()
                return
            except IndexError:
                pass
        allocation.allocate(size)
        self.address = allocation.address
        allocation.is_graph_node = is_capturing and is_pooled
        if is_capturing and not is_pooled:
            self.in_graph = True
            with device.active(), cuda.outside_capture():
                captures.hold(stream, allocation)

    def export(self) -> None:
        """Note that another library is about to see this memory."""
        self.wait_for_replays()
        if self.address:
            self._allocation.exported = True

    def wait_for_replays(self) -> None:
        if self.in_graph:
            with self.device.active():
                if not captures.in_progress(self.device.ordinal):
                    cuda.call("cuCtxSynchronize")

    def copy(self, destination: int, source: int, size: int) -> None:
        """Copy bytes between this memory and the host, and wait until they have arrived."""
        if size:
            self.wait_for_replays()
            with self.device.active(), cuda.outside_capture():
                handle = self.stream or cuda.LEGACY_STREAM
                cuda.call("cuMemcpyAsync", destination, source, size, handle)
                cuda.call("cuStreamSynchronize", handle)


def unreadable_array(address: int, view: View, dtype: DType, owner: object = None) -> NDArray[Any]:
    """A NumPy array over GPU memory, for NumPy's index arithmetic. It must never be read."""
    low, high = view.bounds
    base: Any = (ctypes.c_char * ((high - low) * dtype.itemsize or 1)).from_address(
        address + low * dtype.itemsize or 1
    )
    base.owner = owner
    strides = [step * dtype.itemsize for step in view.strides]
    return np.ndarray(view.shape, dtype, base, (view.offset - low) * dtype.itemsize, strides)
