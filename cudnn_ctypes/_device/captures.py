"""Living beside users' CUDA graph captures. The package starts none of its own."""

import ctypes
import sys
import weakref
from typing import Any, NamedTuple

from cudnn_ctypes._device import cuda

_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.POINTER(ctypes.c_long)


class _Held(NamedTuple):
    """What one captured graph refers to."""

    is_gone: Any  # a pointer to a C long, which one of the driver's threads sets
    objects: set[object]


_held: dict[int, _Held] = {}  # by the capture's id
_seen: dict[int, tuple[object, int]] = {}  # not a weak dictionary, which threads cannot share


def note(stream: int, user: object) -> None:
    """Remember that a stream was being captured, for as long as `user` keeps it valid."""
    key = id(user)
    _seen[key] = weakref.ref(user, lambda _: _seen.pop(key, None)), stream


def hold(stream: int, item: object) -> None:
    """Keep an object alive for as long as the graph that `stream` captures can be launched."""
    status, number, graph = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_void_p()
    results = map(ctypes.byref, (status, number, graph))
    cuda.call_symbol("cuStreamGetCaptureInfo_v2", ctypes.c_void_p(stream), *results, None, None)
    if number.value not in _held:
        # The destructor must not enter Python, which may be exiting: time(&flag) sets the flag.
        flag, token = _libc.calloc(1, ctypes.sizeof(ctypes.c_long)), ctypes.c_void_p()
        cuda.call_symbol("cuUserObjectCreate", ctypes.byref(token), flag, _libc.time, 1, 1)
        cuda.call_symbol("cuGraphRetainUserObject", graph, token, 1, 1)  # and hand it over
        release_finished()
        _held[number.value] = _Held(flag, set())
    _held[number.value].objects.add(item)


def holds_anything() -> bool:
    return bool(_held)


def release_finished() -> None:
    """Let go of what was held for graphs that are gone."""
    for number, held in list(_held.items()):
        if held.is_gone[0] and _held.pop(number, None):
            _libc.free(held.is_gone)


def involves(stream: int) -> bool:
    """Whether work on a stream would join a capture, or end one."""
    # For the default stream the answer is an error, while a stream that it waits for is captured.
    error, is_capturing = cuda.driver().cuStreamIsCapturing(stream or cuda.LEGACY_STREAM)
    return bool(error or is_capturing)


def in_progress(ordinal: int) -> bool:
    """Whether waiting for the active device would end a capture, as far as can be told."""
    streams = {0, *(stream for _, stream in list(_seen.values()))}
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams.add(torch.cuda.current_stream(ordinal).cuda_stream)
    if cupy := sys.modules.get("cupy"):
        streams.add(cupy.cuda.get_current_stream(ordinal).ptr)
    return any(map(involves, streams))
