"""The CUDA driver: devices, contexts and streams.

Streams are integer handles, and 0 is the legacy default stream.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, DeviceError, NoDeviceError
from cudnn_ctypes._install.problem import cuda_version_text

LEGACY_STREAM = 1  # CU_STREAM_LEGACY, which DLPack and the CUDA array interface also write for 0
PER_THREAD_STREAM = 2

_devices: dict[int, "Device"] = {}
_ALREADY = contextlib.nullcontext()
forked = False


def _after_fork() -> None:
    global forked
    forked = forked or bool(_started_driver.cache_info().currsize)
    for inherited in _devices.values():
        inherited.context = -1  # matches no context, so prepared calls take their slow path


os.register_at_fork(after_in_child=_after_fork)

_FORK_ADVICE = (
    "CUDA cannot be used in a process that was forked after CUDA started; "
    "use multiprocessing's 'spawn' or 'forkserver' start method"
)


@functools.cache
def symbol(name: str) -> Any:
    """A driver function by its symbol's name, with no status check.

    cuda-bindings 13 insists on each function's newest form, which a CUDA 12 driver may lack.
    """
    return ctypes.CDLL("libcuda.so.1")[name]


def driver_cuda_version() -> int | None:
    """The newest CUDA that the driver supports, as in 12020, even if it is too old to start."""
    version = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        symbol("cuDriverGetVersion")(ctypes.byref(version))
    return version.value or None


@functools.cache
def _started_driver() -> Any:
    from cuda.bindings import driver

    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:  # the bindings could not load libcuda, or find its functions
        if version := driver_cuda_version():
            raise NoDeviceError(
                f"the NVIDIA driver is too old: it supports CUDA {cuda_version_text(version)}, "
                "and this package needs one for CUDA 12 (release 525 or later)"
            ) from error
        raise NoDeviceError(
            "no NVIDIA driver was found (libcuda.so.1): install one, "
            "or start the container with GPU access"
        ) from error
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        advice = "check nvidia-smi" if visible is None else f"CUDA_VISIBLE_DEVICES is {visible!r}"
        raise NoDeviceError(f"the NVIDIA driver shows no GPU: {advice}")
    if status == driver.CUresult.CUDA_ERROR_STUB_LIBRARY:
        raise NoDeviceError("libcuda.so.1 is the toolkit's stub: take it off LD_LIBRARY_PATH")
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise DeviceError(f"cuInit returned {status.name}. {_FORK_ADVICE}")
    if status:
        raise DeviceError(f"cuInit returned {status.name}: check the driver with nvidia-smi")
    return driver


def driver() -> Any:
    """Return `cuda.bindings.driver`, started."""
    if forked:
        raise DeviceError(_FORK_ADVICE)
    return _started_driver()


def call(name: str, *arguments: Any) -> Any:
    """Call a driver function, and return its one result or the list of them."""
    status, *results = getattr(driver(), name)(*arguments)
    check(name, status)
    return results[0] if len(results) == 1 else results


def call_symbol(name: str, *arguments: Any) -> None:
    """Call a driver function through `symbol`, with ctypes values."""
    check(name, symbol(name)(*arguments))


def check(name: str, status: int) -> None:
    if status:
        raise DeviceError(f"{name} returned {driver().CUresult(status).name}")


def _attribute(ordinal: int, name: str) -> int:
    code = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", code, ordinal))


def capability(ordinal: int) -> tuple[int, int]:
    """A GPU's compute capability."""
    major, minor = (_attribute(ordinal, f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
    return major, minor


def is_exclusive(ordinal: int) -> bool:
    """Whether only one process at a time may have a context on a GPU."""
    exclusive = driver().CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS
    return _attribute(ordinal, "COMPUTE_MODE") == int(exclusive)


@functools.cache
def has_memory_pools(ordinal: int) -> bool:
    """A fractional vGPU has none."""
    return bool(_attribute(ordinal, "MEMORY_POOLS_SUPPORTED"))


class Device:
    """One GPU, through the primary context that CUDA libraries share."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.context = int(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal)))

    def active(self) -> contextlib.AbstractContextManager[None]:
        """Make this the thread's device for a while."""
        before = call("cuCtxGetCurrent")
        return _ALREADY if int(before) == self.context else self._switched(before)

    @contextlib.contextmanager
    def _switched(self, before: Any) -> Iterator[None]:
        call("cuCtxSetCurrent", self.context)
        try:
            yield
        finally:
            if int(before):
                call("cuCtxSetCurrent", before)


def device(ordinal: int | None = None) -> Device:
    """Return a GPU by its number; by default the thread's current one."""
    if ordinal is None:
        ordinal = int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0
    if not hasattr(ordinal, "__index__"):
        raise ArgumentTypeError(f"device must be a GPU's number, not {ordinal!r}")
    if ordinal not in _devices:
        count = call("cuDeviceGetCount")
        if ordinal not in range(count):
            raise ArgumentError(f"there is no device {ordinal!r}: the driver shows {count} GPU(s)")
        _devices.setdefault(ordinal, Device(ordinal))
    return _devices[ordinal]


class DeviceInfo(NamedTuple):
    """What the driver says of a GPU, without making a context."""

    ordinal: int
    name: str
    compute_capability: str
    memory: int


def device_infos() -> list[DeviceInfo]:
    """Describe every visible GPU."""
    return [
        DeviceInfo(
            ordinal,
            call("cuDeviceGetName", 256, ordinal).partition(b"\0")[0].decode(),
            ".".join(map(str, capability(ordinal))),
            call("cuDeviceTotalMem", ordinal),
        )
        for ordinal in range(call("cuDeviceGetCount"))
    ]


def stream_handle(stream: Any) -> int:
    """Return the handle of a `stream=` argument."""
    if stream is None:
        return 0
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    # PyTorch and CuPy streams from before that protocol
    stream = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    is_handle = type(stream) is int or type(stream).__name__ in ("CUstream", "cudaStream_t")
    if not is_handle or not 0 <= int(stream) < 2**64:
        raise ArgumentTypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return 0 if int(stream) == LEGACY_STREAM else int(stream)


def is_capturing(stream: int) -> bool:
    """Whether the stream records a CUDA graph instead of running work."""
    return bool(stream and call("cuStreamIsCapturing", stream))


@contextlib.contextmanager
def outside_capture() -> Iterator[None]:
    """Allow set-up work, such as making a handle, while some stream is being captured."""
    relaxed = driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", before)


def order(first: int, then: int) -> None:
    """Make later work on `then` wait for the work that is on `first` now."""
    # A captured graph runs later, in the order of the stream that launches it.
    if first == then or is_capturing(first) != is_capturing(then):
        return
    event = call("cuEventCreate", driver().CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        call("cuEventRecord", event, first or LEGACY_STREAM)
        call("cuStreamWaitEvent", then or LEGACY_STREAM, event, 0)
    finally:
        call("cuEventDestroy", event)


def synchronize(stream: int) -> None:
    """Wait on the host for the stream's work, unless it is only being captured."""
    if not is_capturing(stream):
        call("cuStreamSynchronize", stream or LEGACY_STREAM)
