"""Single cuDNN launches, planned before their addresses are known."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType, scalar_type
from cudnn_ctypes._resource import Resource

if TYPE_CHECKING:
    from cudnn_ctypes._handle import Handle

# The last two of a launch's addresses: cuDNN's own scratch space, and ours for staged copies.
WORKSPACE, SCRATCH = -2, -1


class Call(Protocol):
    """One launch."""

    @property
    def function(self) -> str: ...

    @property
    def workspace(self) -> int: ...

    def prepare(self, handle: "Handle", addresses: Sequence[int]) -> Callable[[], int]:
        """Return a function that only launches, and gives cuDNN's status."""


class Tensor(NamedTuple):
    descriptor: Resource
    buffer: int
    offset: int  # in elements


# ctypes passes what from_param returns as it is, and converts anything else on every call.
_as_pointer = ctypes.c_void_p.from_param


class LegacyCall:
    """`function(handle, *settings, alpha, *inputs, beta, output)`, the form they all have."""

    workspace = 0

    def __init__(
        self,
        function: str,
        settings: Sequence[Resource | int],
        tensors: Sequence[Tensor],
        dtype: DType,
        alpha: float,
        beta: float,
    ) -> None:
        self.function, self._kept = function, (settings, tensors)
        self._arguments: list[Any] = [None, *map(_converted, settings)]
        self._places = []  # of the addresses among the arguments, with their buffers and offsets
        for index, (descriptor, buffer, offset) in enumerate(tensors):
            if index in (0, len(tensors) - 1):
                self._arguments.append(ctypes.byref(scalar_type(dtype)(beta if index else alpha)))
            self._arguments += _converted(descriptor), None
            self._places.append((len(self._arguments) - 1, buffer, offset * dtype.itemsize))

    def prepare(self, handle: Resource, addresses: Sequence[int]) -> Callable[[], int]:
        arguments = self._arguments.copy()
        arguments[0] = _converted(handle)
        for place, buffer, offset in self._places:
            arguments[place] = _as_pointer(addresses[buffer] + offset)
        return functools.partial(raw.undeclared(self.function), *arguments)


def _converted(item: Resource | int) -> Any:
    if isinstance(item, Resource):
        return _as_pointer(item.pointer.value)
    return ctypes.c_int.from_param(item)
