"""cuDNN's legacy descriptors. They need no GPU, and read their settings back from cuDNN."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_int
from typing import NamedTuple

from numpy.typing import DTypeLike

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import (
    DATA_TYPES,
    INT_MAX,
    DType,
    Ints,
    c_ints,
    choice,
    data_type,
    int_array,
    key_of,
)
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._errors import ArgumentError
from cudnn_ctypes._legacy.resource import Resource

MAX_RANK = 8


class Setter(NamedTuple):
    """A call of `function(descriptor, *arguments)`. A tuple stands for an array of ints."""

    function: str
    arguments: tuple[float | Ints, ...]


class Recipe(NamedTuple):
    """A descriptor as data: `cudnnCreate<kind>Descriptor`, and then its setters."""

    kind: str
    setters: tuple[Setter, ...]


class LegacyDescriptor(Resource):
    def __init__(self, recipe: Recipe) -> None:
        names = (f"cudnn{verb}{recipe.kind}Descriptor" for verb in ("Create", "Destroy"))
        super().__init__(*(getattr(raw, name) for name in names))
        for function, arguments in recipe.setters:
            values = (int_array(item) if isinstance(item, tuple) else item for item in arguments)
            getattr(raw, function)(self.pointer, *values)


@functools.lru_cache(256)
def tensor_recipe(shape: Ints, strides: Ints, dtype: DType) -> Recipe:
    view = View(shape, strides)
    if 0 in view.steps:
        raise ArgumentError(f"strides must not be 0 on an axis longer than 1: {strides}")
    if view.span > INT_MAX:
        raise ArgumentError(
            f"shape {shape} with strides {strides} spans {view.span} elements, "
            f"which does not fit a C int (at most {INT_MAX})"
        )
    arguments = DATA_TYPES[dtype], len(shape), shape, c_ints("strides", strides, least=-INT_MAX)
    return Recipe("Tensor", (Setter("cudnnSetTensorNdDescriptor", arguments),))


class TensorDescriptor(LegacyDescriptor):
    """The shape, dtype and layout of a tensor of 2 to 8 axes.

    `shape` lists N, C and the spatial axes, whatever the layout. `layout` is "nchw" (the
    default) or "nhwc", at any rank; or give `strides`, in elements.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        layout: str | None = None,
        strides: Sequence[int] | None = None,
    ) -> None:
        shape, dtype = c_ints("shape", shape, least=1), data_type(dtype)
        rank = len(shape)
        if not 2 <= rank <= MAX_RANK:
            raise ArgumentError(f"shape must have 2 to {MAX_RANK} axes, not {shape}")
        if strides is None:
            channels_last = choice("layout", layout or "nchw", {"nchw": False, "nhwc": True})
            steps = View.packed(shape, axis_order(rank, channels_last)).strides
        elif layout is None:
            steps = c_ints("strides", strides, least=-INT_MAX, count=rank)
        else:
            raise ArgumentError("give layout or strides, not both")
        super().__init__(tensor_recipe(shape, steps, dtype))

    def _read(self) -> tuple[View, DType]:
        code, rank, shape, strides = c_int(), c_int(), *int_buffers(2)
        raw.cudnnGetTensorNdDescriptor(self.pointer, MAX_RANK, code, rank, shape, strides)
        view = View(tuple(shape[: rank.value]), tuple(strides[: rank.value]))
        return view, key_of(code.value, DATA_TYPES)

    @property
    def shape(self) -> Ints:
        return self._read()[0].shape

    @property
    def strides(self) -> Ints:
        """The step along each axis, in elements."""
        return self._read()[0].strides

    @property
    def dtype(self) -> DType:
        return self._read()[1]

    def _settings(self) -> dict[str, object]:
        return {"shape": self.shape, "dtype": self.dtype.name, "strides": self.strides}


def int_buffers(count: int) -> "list[ctypes.Array[c_int]]":
    """Arrays for a getter to fill."""
    return [(c_int * MAX_RANK)() for _ in range(count)]
