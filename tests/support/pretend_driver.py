"""A stand-in for the driver and for cuDNN's two GPU calls, in the processes of `report`."""

import ctypes
import fcntl
import math
import os
import sys
import types
from pathlib import Path

from cudnn_ctypes import raw
from cudnn_ctypes._device import cuda


def install(behaviours):
    """Make one GPU for each behaviour.

    They are "right", "wrong", "unwritten", "abort", "exclusive", "no-pools" and "volta".
    """
    state = types.SimpleNamespace(behaviour=None, memory=ctypes.create_string_buffer(4096))

    def retain(ordinal):
        state.lock = Path(f"context-{ordinal}").open("w")  # noqa: SIM115 - held until the exit
        if behaviours[ordinal] == "exclusive":
            fcntl.flock(state.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return ordinal + 1

    functions = {
        "cuDriverGetVersion": lambda: 13000,
        "cuDeviceGetCount": lambda: len(behaviours),
        "cuDeviceGet": lambda ordinal: ordinal,
        "cuDevicePrimaryCtxRetain": retain,
        "cuCtxGetCurrent": lambda: 0,
        "cuCtxSetCurrent": lambda context: setattr(state, "behaviour", behaviours[context - 1]),
        "cuCtxSynchronize": lambda: None,
        "cuMemGetInfo": lambda: [2**35, 2**36],
        "cuMemAlloc": lambda size: ctypes.addressof(state.memory),
        "cuMemcpyHtoD": ctypes.memmove,
        "cuMemcpyDtoH": ctypes.memmove,
    }

    def tanh(handle, activation, alpha, x_desc, x, beta, y_desc, y):
        if state.behaviour == "abort":
            os.write(1, b"Invalid handle. Cannot load symbol \x1b[31m\n")
            os.abort()
        size = ctypes.c_size_t()
        raw.cudnnGetTensorSizeInBytes(x_desc, size)
        x, y = ((ctypes.c_float * (size.value // 4)).from_address(at) for at in (x, y))
        if state.behaviour != "unwritten":
            y[:] = [math.tanh(value) + 1e-5 * (state.behaviour == "wrong") for value in x]

    cuda.call = lambda name, *arguments: functions[name](*arguments)
    cuda.device_infos = lambda: [
        cuda.DeviceInfo(ordinal, "Pretend GPU", "7.0" if behaviour == "volta" else "9.0", 2**36)
        for ordinal, behaviour in enumerate(behaviours)
    ]
    cuda.is_exclusive = lambda ordinal: behaviours[ordinal] == "exclusive"
    cuda.has_memory_pools = lambda ordinal: behaviours[ordinal] != "no-pools"
    raw.cudnnCreate = lambda handle: None
    raw.cudnnActivationForward = tanh


def install_cuda_11():
    """Make a driver that gives its version, and lacks the functions that the bindings need."""

    def start(flags):
        raise RuntimeError('Function "cuInit" not found')

    def get_version(reference):
        reference._obj.value = 11080

    sys.modules["cuda.bindings"] = types.SimpleNamespace(driver=types.SimpleNamespace(cuInit=start))
    cuda.symbol = {"cuDriverGetVersion": get_version}.get
