"""Single cuDNN launches, planned before their addresses are known."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType, scalar_type
from cudnn_ctypes._resource import Resource

# The last two of a launch's addresses: cuDNN's own scratch space, and ours for staged copies.
WORKSPACE, SCRATCH = -2, -1


class Call(Protocol):
    """One launch."""

    @property
    def function(self) -> str: ...

    @property
    def workspace(self) -> int: ...

    def prepare(self, handle: Resource, addresses: Sequence[int]) -> Callable[[], int]:
        """Return a function that only launches, and gives cuDNN's status."""


class Tensor(NamedTuple):
    descriptor: Resource
    buffer: int
    offset: int  # in elements


class LegacyCall(NamedTuple):
    """`function(handle, *settings, alpha, *inputs, beta, output)`, the form they all have."""

    function: str
    settings: tuple[Resource | int, ...]
    tensors: tuple[Tensor, ...]
    dtype: DType
    alpha: float = 1.0
    beta: float = 0.0
    workspace: int = 0

    def prepare(self, handle: Resource, addresses: Sequence[int]) -> Callable[[], int]:
        scalar = scalar_type(self.dtype)
        arguments = [_converted(item) for item in (handle, *self.settings)]
        arguments.append(ctypes.byref(scalar(self.alpha)))
        for descriptor, buffer, offset in self.tensors:
            address = addresses[buffer] + offset * self.dtype.itemsize
            arguments += _converted(descriptor), ctypes.c_void_p.from_param(address)
        arguments.insert(-2, ctypes.byref(scalar(self.beta)))
        return functools.partial(raw.undeclared(self.function), *arguments)


def _converted(item: Resource | int) -> Any:
    # ctypes passes what from_param returns as it is, and converts anything else on every call.
    if isinstance(item, Resource):
        return ctypes.c_void_p.from_param(item.pointer.value)
    return ctypes.c_int.from_param(item)
