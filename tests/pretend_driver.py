"""A stand-in for the driver and for cuDNN's two GPU calls, in the processes of `report`."""

import ctypes
import math
import os
import types

from cudnn_ctypes import _cuda, raw


def install(behaviours):
    """Make one GPU for each of "right", "wrong", "unwritten" and "abort"."""
    state = types.SimpleNamespace(behaviour=None, memory=ctypes.create_string_buffer(4096))
    functions = {
        "cuDriverGetVersion": lambda: 13000,
        "cuDeviceGetCount": lambda: len(behaviours),
        "cuDeviceGet": lambda ordinal: ordinal,
        "cuDevicePrimaryCtxRetain": lambda ordinal: ordinal + 1,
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

    _cuda.call = lambda name, *arguments: functions[name](*arguments)
    _cuda.device_infos = lambda: [
        _cuda.DeviceInfo(ordinal, "Pretend GPU", "9.0", 2**36) for ordinal in range(len(behaviours))
    ]
    raw.cudnnCreate = lambda handle: None
    raw.cudnnActivationForward = tanh
