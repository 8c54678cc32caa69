"""A legacy call as data, and how it is launched."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType, real, scalar_type
from cudnn_ctypes._device.launches import Launch, as_pointer
from cudnn_ctypes._device.tensors import WORKSPACE, Tensor, Tensors
from cudnn_ctypes._legacy.descriptors import LegacyDescriptor, Recipe, tensor_recipe
from cudnn_ctypes._legacy.resource import Resource


class Scalar(NamedTuple):
    """A pointer to a number, in the C type that goes with `dtype` data."""

    value: float
    dtype: DType


class Workspace(NamedTuple):
    """Two arguments: a pointer to scratch memory, and its size in bytes."""

    size: int
    start: int = 0  # where it lies in the call's scratch memory, if there are two such
    query: "LegacyCall | None" = None  # it gives the size, through one more argument


# A tensor stands for its address alone. A resource is a descriptor that a user has made.
# None is a null pointer.
Argument: TypeAlias = int | float | Scalar | Recipe | Resource | Tensor | Workspace | None


class LegacyCall(NamedTuple):
    """`function(handle, *arguments)`."""

    function: str
    arguments: tuple[Argument, ...]

    def build(self) -> "_Launchable":
        return _Launchable(self)


def described(tensor: Tensor) -> tuple[Recipe, Tensor]:
    """A tensor as most calls take it: its descriptor, and its address."""
    return tensor_recipe(tensor.view.shape, tensor.view.strides, tensor.dtype), tensor


class Blend(NamedTuple):
    """`output = alpha * result + beta * output`."""

    alpha: float = 1.0
    beta: float = 0.0

    @staticmethod
    def checked(alpha: Any, beta: Any, dtype: DType) -> "Blend":
        return Blend(real("alpha", alpha, dtype), real("beta", beta, dtype))


class BlendedForm(NamedTuple):
    """The common signature `function(handle, *settings, alpha, *inputs, beta, output)`."""

    function: str
    tensors: tuple[str, ...]  # their names, in the order of the C arguments

    def call(self, settings: Sequence[Argument], tensors: Tensors, blend: Blend) -> LegacyCall:
        *inputs, output = (tensors[name] for name in self.tensors)
        alpha, beta = (Scalar(value, output.dtype) for value in blend)
        data = [part for tensor in inputs for part in described(tensor)]
        return LegacyCall(self.function, (*settings, alpha, *data, beta, *described(output)))


descriptor_for = functools.lru_cache(256)(LegacyDescriptor)


def workspace_for(query: LegacyCall, handle: Resource | None) -> Workspace:
    """Ask cuDNN for a size. With no handle it stays 0, and the call can only be printed."""
    size = ctypes.c_size_t()
    if handle is not None:
        items = [descriptor_for(a) if isinstance(a, Recipe) else a for a in query.arguments]
        values = (item.pointer if isinstance(item, Resource) else item for item in items)
        getattr(raw, query.function)(handle.pointer, *values, size)
    return Workspace(size.value, query=query)


class _Launchable:
    """A call whose arguments are converted, but for the handle and the addresses."""

    def __init__(self, call: LegacyCall) -> None:
        self.function, self.workspace = call.function, 0
        self._arguments: list[Any] = [None]
        self._places: dict[int, tuple[int, int]] = {}  # of the addresses, by their argument's index
        self._descriptors: list[Resource] = []
        for argument in call.arguments:
            self._add(descriptor_for(argument) if isinstance(argument, Recipe) else argument)

    def _add(self, argument: Argument) -> None:
        index = len(self._arguments)
        if argument is None:
            self._arguments.append(None)
        elif isinstance(argument, Resource):
            self._descriptors.append(argument)
            self._arguments.append(as_pointer(argument.pointer.value))
        elif isinstance(argument, Tensor):
            self._places[index] = argument.place
            self._arguments.append(None)
        elif isinstance(argument, Scalar):
            self._arguments.append(ctypes.byref(scalar_type(argument.dtype)(argument.value)))
        elif isinstance(argument, Workspace):
            self.workspace = max(self.workspace, argument.start + argument.size)
            self._places[index] = WORKSPACE, argument.start
            self._arguments += None, ctypes.c_size_t(argument.size)
        else:
            c_type = ctypes.c_double if isinstance(argument, float) else ctypes.c_int
            self._arguments.append(c_type.from_param(argument))

    def prepare(self, handle: Resource) -> Launch:
        arguments, slots = self._arguments.copy(), []
        arguments[0] = as_pointer(handle.pointer.value)
        for index, place in self._places.items():
            arguments[index] = pointer = ctypes.c_void_p()
            slots.append((pointer, *place))
        start = functools.partial(raw.undeclared(self.function), *arguments)
        vars(start)["descriptors"] = self._descriptors  # it has only their addresses
        return Launch(start, functools.partial(raw.check, self.function), slots)
