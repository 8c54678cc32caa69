"""A thin ctypes wrapper over cuDNN 9."""

import importlib
from typing import TYPE_CHECKING

from cudnn_ctypes import raw
from cudnn_ctypes._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DeviceError,
    Error,
    LibraryError,
    LibraryNotFoundError,
    MachineLimitError,
    NoDeviceError,
    StatusError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from cudnn_ctypes._activation import activation, activation_backward
    from cudnn_ctypes._bind import bind
    from cudnn_ctypes._descriptors import ActivationDescriptor, PoolingDescriptor, TensorDescriptor
    from cudnn_ctypes._device_array import DeviceArray, to_device
    from cudnn_ctypes._handle import Handle
    from cudnn_ctypes._pooling import pool, pool_backward
    from cudnn_ctypes._softmax import softmax, softmax_backward
else:
    # These bring in NumPy, which the loader and `report` should not wait for.
    _MODULES = ("_descriptors", "_device_array", "_handle", "_activation", "_pooling", "_softmax")

    def __getattr__(name):
        for module in (*_MODULES, "_bind") if name in __all__ else ():
            if value := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                globals()[name] = value
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "ActivationDescriptor",
    "ArgumentError",
    "ArgumentTypeError",
    "ClosedError",
    "DeviceArray",
    "DeviceError",
    "Error",
    "Handle",
    "LibraryError",
    "LibraryNotFoundError",
    "MachineLimitError",
    "NoDeviceError",
    "PoolingDescriptor",
    "StatusError",
    "TensorDescriptor",
    "UnsupportedError",
    "activation",
    "activation_backward",
    "bind",
    "pool",
    "pool_backward",
    "raw",
    "softmax",
    "softmax_backward",
    "to_device",
]
