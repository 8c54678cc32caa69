"""cuDNN's C API under its C names, with no checks beyond the status.

Functions (`raw.cudnnCreate`) load the library on first use and raise `StatusError` on failure.
Enums are there as types (`raw.cudnnPoolingMode_t`) and as members (`raw.CUDNN_POOLING_MAX`).
Nothing here protects the caller from cuDNN's defects.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from cudnn_ctypes import _enums, _library
from cudnn_ctypes._errors import LibraryError, StatusError
from cudnn_ctypes._prototypes import CHECKED, PLAIN

_TYPES = {name: enum for name, enum in vars(_enums).items() if name.startswith("cudnn")}
_MEMBERS = {name: member for enum in _TYPES.values() for name, member in enum.__members__.items()}
_CONSTANTS = _TYPES | _MEMBERS


def check(function: str, status: int) -> None:
    """Raise `StatusError`, with cuDNN's last error text, unless `status` is success."""
    if status:
        detail = ctypes.create_string_buffer(1024)
        _declared("cudnnGetLastErrorString")(detail, len(detail))
        name = _declared("cudnnGetErrorString")(status).decode()
        raise StatusError(function, status, name, detail.value.decode(errors="replace").strip())


@functools.cache
def undeclared(name: str) -> Any:
    """Return a function with no argument types or status check, the cheapest kind to call."""
    return _find(name)


def _find(name: str) -> Any:
    library = _library.load()
    try:
        return library.cdll[name]
    except AttributeError:
        raise LibraryError(f"{library.path} has no function {name}") from None


@functools.cache
def _declared(name: str) -> Callable[..., Any]:
    function = _find(name)
    if name in PLAIN:
        function.restype, function.argtypes = PLAIN[name]
    else:
        function.argtypes = CHECKED[name]
        function.errcheck = lambda status, _function, _arguments: check(name, status)
    return function  # type: ignore[no-any-return]


def __getattr__(name: str) -> Any:
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in CHECKED or name in PLAIN:
        return _declared(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["check", "undeclared", *_CONSTANTS, *CHECKED, *PLAIN]
