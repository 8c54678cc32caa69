"""A thin ctypes wrapper over cuDNN 9."""

from cudnn_ctypes import raw
from cudnn_ctypes._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DeviceError,
    Error,
    LibraryError,
    LibraryNotFoundError,
    NoDeviceError,
    StatusError,
    UnsupportedError,
)

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "ClosedError",
    "DeviceError",
    "Error",
    "LibraryError",
    "LibraryNotFoundError",
    "NoDeviceError",
    "StatusError",
    "UnsupportedError",
    "raw",
]
