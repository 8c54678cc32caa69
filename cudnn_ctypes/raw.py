"""cuDNN's C API under its C names, with no checks beyond the status.

Functions (`raw.cudnnCreate`) load the library on first use and raise `StatusError` on failure.
Enums are there as types (`raw.cudnnPoolingMode_t`) and as members (`raw.CUDNN_POOLING_MAX`).
Nothing here protects the caller from cuDNN's defects.
"""

import ctypes
import functools
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from cudnn_ctypes._bindings.enums import ENUMS
from cudnn_ctypes._bindings.prototypes import CHECKED, PLAIN
from cudnn_ctypes._errors import LibraryError, StatusError
from cudnn_ctypes._install import loader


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
    library = loader.load()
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


@functools.cache
def _enum_names() -> dict[str, str]:
    """Each enum's name, under itself and under each of its members."""
    return {key: name for name, members in ENUMS.items() for key in (name, *members)}


def _build_enum(name: str) -> None:
    """Add an enum and its members to this module. All of them at once would take 14 ms."""
    enum: Any = IntEnum(name, ENUMS[name], module=__name__)  # type: ignore[misc]
    globals().update(globals().setdefault(name, enum).__members__)  # a thread may have been first


def __getattr__(name: str) -> Any:
    if name in CHECKED or name in PLAIN:
        return _declared(name)
    if name.startswith(("CUDNN_", "cudnn")) and name in _enum_names():
        _build_enum(_enum_names()[name])
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["check", "undeclared", *_enum_names(), *CHECKED, *PLAIN]
