"""The handles that the array functions run on."""

import functools
import threading
import weakref
from collections import defaultdict

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._legacy.handle import BaseHandle

# Allocating a workspace takes longer than a small call, so a handle keeps one for a few streams.
SMALL_WORKSPACE, MOST_STREAMS = 2**23, 4

# Destroying a handle waits for the whole device and breaks graph captures, so they are reused.
_idle: dict[int, list[BaseHandle]] = defaultdict(list)
_all: list[BaseHandle] = []  # or the collector would close a handle before its lease gives it back
_private_streams: dict[BaseHandle, int] = {}
_small_workspaces: dict[BaseHandle, dict[int, Memory]] = defaultdict(dict)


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

    def workspace(self, size: int, stream: int, owner: object) -> Memory | None:
        """Scratch memory that launches on one stream share, if it is safe to keep any.

        With an object that keeps the stream alive, it lasts for as long as its users do.
        """
        with self.handle._device.active(), self.lock:
            if stream == cuda.PER_THREAD_STREAM or cuda.is_capturing(stream):
                return None
            if owner is None:
                return self._small_workspace(stream) if size <= SMALL_WORKSPACE else None
            memory = self._workspaces.get(stream)
            if memory is None or memory.size < size:
                rounded = 1 << (size - 1).bit_length()  # so that few sizes are ever held at once
                memory = Memory(rounded, self.handle._device, stream, owner)
                self._workspaces[stream] = memory
            return memory

    def _small_workspace(self, stream: int) -> Memory | None:
        """It is never freed, since the stream might be gone by then."""
        kept = _small_workspaces[self.handle]
        if stream not in kept and len(kept) < MOST_STREAMS:
            kept[stream] = Memory(SMALL_WORKSPACE, self.handle._device, stream)
        return kept.get(stream)

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._pool.append(self.handle)


class _ThreadLeases(threading.local):
    def __init__(self) -> None:
        self.lease = functools.cache(Lease)


_leases = _ThreadLeases()


def thread_lease(device: int) -> Lease:
    return _leases.lease(device)
