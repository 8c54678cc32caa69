"""The lifetime of cuDNN's objects."""

import ctypes
import os
import weakref
from collections.abc import Callable
from typing import Self

from cudnn_ctypes._errors import ClosedError


class Resource:
    """Owns one C object, and frees it once: on `close`, or when it is collected."""

    def __init__(self, create: Callable[..., object], destroy: Callable[..., object]) -> None:
        self._pointer = ctypes.c_void_p()
        create(ctypes.byref(self._pointer))
        self._finalizer = weakref.finalize(self, _free, destroy, self._pointer, os.getpid())
        self._finalizer.atexit = False  # CUDA may be shutting down by then

    @property
    def pointer(self) -> ctypes.c_void_p:
        """The C object, for use with `raw`."""
        if self.closed:
            raise ClosedError(f"this {type(self).__name__} is closed")
        return self._pointer

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    def close(self) -> None:
        """Free the C object. Closing again does nothing."""
        self._finalizer()

    def _settings(self) -> dict[str, object]:
        return {}

    def __repr__(self) -> str:
        if self.closed:
            return f"<closed {type(self).__name__}>"
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"{type(self).__name__}({settings})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _free(destroy: Callable[..., object], pointer: ctypes.c_void_p, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not call into its parent's CUDA state
        destroy(pointer)
