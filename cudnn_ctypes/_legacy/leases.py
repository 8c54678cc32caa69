"""The handles that the array functions run on."""

import functools
import threading
import weakref
from collections import defaultdict

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._legacy.handle import BaseHandle

# Destroying a handle waits for the whole device and breaks graph captures, so they are reused.
_idle: dict[int, list[BaseHandle]] = defaultdict(list)
_all: list[BaseHandle] = []  # or the collector would close a handle before its lease gives it back
_private_streams: dict[BaseHandle, int] = {}


class Lease:
    """The sole use of a handle, for as long as this object lives."""

    def __init__(self, device: int) -> None:
        self._pool, self.lock = _idle[device], threading.RLock()
        self._workspaces = weakref.WeakValueDictionary[int, Memory]()  # by stream
        try:
            self.handle = self._pool.pop()
        except IndexError:
            self.handle = BaseHandle(device)
            _all.append(self.handle)

    @property
    def private_stream(self) -> int:
        """A stream for timing, which waits for no other and is never destroyed."""
        if self.handle not in _private_streams:
            flags = cuda.driver().CUstream_flags.CU_STREAM_NON_BLOCKING
            _private_streams[self.handle] = int(cuda.call("cuStreamCreate", flags))
        return _private_streams[self.handle]

    def workspace(self, size: int, stream: int, owner: object) -> Memory:
        """Scratch memory that the bound steps on one stream share, and keep while they live."""
        with self.lock:
            memory = self._workspaces.get(stream)
            if memory is None or memory.size < size:
                rounded = 1 << (size - 1).bit_length()  # so that few sizes are ever held at once
                memory = Memory(rounded, self.handle._device, stream, owner)
                self._workspaces[stream] = memory
            return memory

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._pool.append(self.handle)


class _ThreadLeases(threading.local):
    def __init__(self) -> None:
        self.lease = functools.cache(Lease)


_leases = _ThreadLeases()


def thread_lease(device: int) -> Lease:
    return _leases.lease(device)
