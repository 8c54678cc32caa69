"""Launches recorded in a CUDA graph, which costs the host less than one call of cuDNN does."""

import weakref
from collections.abc import Callable
from typing import Any

from cudnn_ctypes import _cuda
from cudnn_ctypes._errors import DeviceError


def recorded(
    launch: Callable[[int], object], stream: int, recorder: int, keep: object
) -> Callable[[], None]:
    """Record what `launch(recorder)` does, and return a function that replays it on `stream`."""
    driver = _cuda.driver()
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    _cuda.call("cuStreamBeginCapture", recorder, relaxed)
    try:
        launch(recorder)
    finally:
        graph = _cuda.call("cuStreamEndCapture", recorder)
    try:
        executable = _cuda.call("cuGraphInstantiate", graph, 0)
    finally:
        _cuda.call("cuGraphDestroy", graph)
    target = driver.CUstream(stream or _cuda.LEGACY_STREAM)
    start, is_capturing = driver.cuGraphLaunch, driver.cuStreamIsCapturing

    def replay() -> None:
        if stream and is_capturing(target)[1]:
            launch(stream)  # a graph cannot be launched into a capture
        elif status := start(executable, target)[0]:
            raise DeviceError(f"cuGraphLaunch returned {status.name}")

    weakref.finalize(replay, _destroy, executable, keep).atexit = False
    return replay


def _destroy(executable: Any, _kept: object) -> None:
    if not _cuda.forked:
        with _cuda.outside_capture():
            _cuda.call("cuGraphExecDestroy", executable)  # launches in flight finish first
