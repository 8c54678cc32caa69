"""cuDNN's descriptors. They need no GPU, and read their settings back from cuDNN."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_double, c_int
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import (
    DATA_TYPES,
    INT_MAX,
    NAN_OPTIONS,
    DType,
    Ints,
    c_ints,
    choice,
    data_type,
    int_array,
    key_of,
)
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._modes import LEGACY_ACTIVATIONS, POOLING_MODES, coefficients
from cudnn_ctypes._resource import Resource
from cudnn_ctypes._views import View

MAX_RANK = 8


class TensorDescriptor(Resource):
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
        shape, code = c_ints("shape", shape, least=1), DATA_TYPES[data_type(dtype)]
        rank = len(shape)
        if not 2 <= rank <= MAX_RANK:
            raise ArgumentError(f"shape must have 2 to {MAX_RANK} axes, not {shape}")
        if strides is None:
            orders: dict[str, Ints] = {"nchw": (*range(rank),), "nhwc": (0, *range(2, rank), 1)}
            view = View.packed(shape, choice("layout", layout or "nchw", orders))
        elif layout is None:
            view = View(shape, c_ints("strides", strides, least=-INT_MAX, count=rank))
        else:
            raise ArgumentError("give layout or strides, not both")
        if 0 in view.steps:
            raise ArgumentError(f"strides must not be 0 on an axis longer than 1: {view.strides}")
        if view.span > INT_MAX:
            raise ArgumentError(
                f"shape {shape} with strides {view.strides} spans {view.span} elements, "
                f"which does not fit a C int (at most {INT_MAX})"
            )
        super().__init__(raw.cudnnCreateTensorDescriptor, raw.cudnnDestroyTensorDescriptor)
        raw.cudnnSetTensorNdDescriptor(
            self.pointer, code, rank, int_array(shape), int_array(view.strides)
        )

    def _read(self) -> tuple[View, DType]:
        code, rank, shape, strides = c_int(), c_int(), *_buffers(2)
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


class ActivationDescriptor(Resource):
    """One of the legacy call's six activation modes.

    `coef` is clipped ReLU's ceiling, ELU's alpha or swish's beta. With `nan="ignore"`, ReLU and
    clipped ReLU turn NaN into 0.
    """

    def __init__(self, mode: str, *, coef: float | None = None, nan: str = "propagate") -> None:
        code = choice("mode", mode, LEGACY_ACTIVATIONS)
        nan_code = choice("nan", nan, NAN_OPTIONS)
        (value,) = coefficients(mode, coef) or (0.0,)
        super().__init__(raw.cudnnCreateActivationDescriptor, raw.cudnnDestroyActivationDescriptor)
        raw.cudnnSetActivationDescriptor(self.pointer, code, nan_code, value)
        if mode == "swish":
            raw.cudnnSetActivationDescriptorSwishBeta(self.pointer, value)

    def _settings(self) -> dict[str, Any]:
        code, nan, coef = c_int(), c_int(), c_double()
        raw.cudnnGetActivationDescriptor(self.pointer, code, nan, coef)
        mode = key_of(code.value, LEGACY_ACTIVATIONS)
        if mode == "swish":
            raw.cudnnGetActivationDescriptorSwishBeta(self.pointer, byref(coef))
        return {
            "mode": mode,
            "coef": coef.value if mode in ("clipped_relu", "elu", "swish") else None,
            "nan": key_of(nan.value, NAN_OPTIONS),
        }

    @property
    def mode(self) -> str:
        return str(self._settings()["mode"])

    @property
    def coef(self) -> float | None:
        value: float | None = self._settings()["coef"]
        return value

    @property
    def nan(self) -> str:
        return str(self._settings()["nan"])


class Windows(NamedTuple):
    """A pooling's geometry, with one entry for each spatial axis."""

    window: Ints
    stride: Ints
    padding: Ints

    @staticmethod
    def checked(window: Any, stride: Any, padding: Any, axes: int | None) -> "Windows":
        sizes = c_ints("window", window, least=1, count=axes)
        windows = Windows(
            sizes,
            sizes if stride is None else c_ints("stride", stride, least=1, count=len(sizes)),
            c_ints("padding", padding, least=0, count=len(sizes)),
        )
        if any(pad >= size for size, _, pad in zip(*windows, strict=True)):
            raise ArgumentError(
                f"padding {windows.padding} must be smaller than window {sizes}: "
                "no window may lie wholly in padding"
            )
        return windows

    def with_unit_axis(self, axis: int) -> "Windows":
        """The same pooling, over one more spatial axis of length 1."""
        pairs = zip(self, (1, 1, 0), strict=True)
        return Windows(*((*values[:axis], unit, *values[axis:]) for values, unit in pairs))

    def output_shape(self, shape: Ints, ceil_mode: bool = False) -> Ints:
        """The shape of the result, as ONNX and PyTorch define it."""
        if len(shape) != len(self.window) + 2:
            raise ArgumentError(f"window {self.window} does not suit a tensor of shape {shape}")
        counts = []
        for n, size, step, pad in zip(shape[2:], *self, strict=True):
            count = (n + 2 * pad - size + (step - 1 if ceil_mode else 0)) // step + 1
            counts.append(count - ((count - 1) * step >= n + pad))  # none starts in the padding
        if min(counts) < 1 or min(shape[2:]) < 1:
            raise ArgumentError(
                f"window {self.window} does not fit {shape[2:]} with padding {self.padding}"
            )
        return (*shape[:2], *counts)


class PoolingDescriptor(Resource):
    """A pooling over two or three spatial axes. `stride` defaults to `window`.

    Max pooling's gradient repeats bit for bit unless `deterministic` is false.
    """

    def __init__(
        self,
        mode: str,
        window: Sequence[int],
        *,
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        nan: str = "propagate",
        deterministic: bool = True,
    ) -> None:
        code, nan_code = choice("mode", mode, POOLING_MODES), choice("nan", nan, NAN_OPTIONS)
        if mode == "max" and not deterministic:
            code = raw.CUDNN_POOLING_MAX
        windows = Windows.checked(window, stride, padding, None)
        if len(windows.window) not in (2, 3):
            raise ArgumentError(f"window must have 2 or 3 values, not {window!r}")
        super().__init__(raw.cudnnCreatePoolingDescriptor, raw.cudnnDestroyPoolingDescriptor)
        arrays = map(int_array, (windows.window, windows.padding, windows.stride))
        raw.cudnnSetPoolingNdDescriptor(self.pointer, code, nan_code, len(windows.window), *arrays)

    def _read(self) -> tuple[int, int, Windows]:
        code, nan, axes, window, padding, stride = c_int(), c_int(), c_int(), *_buffers(3)
        raw.cudnnGetPoolingNdDescriptor(self.pointer, 3, code, nan, axes, window, padding, stride)
        windows = Windows(*(tuple(values[: axes.value]) for values in (window, stride, padding)))
        return code.value, nan.value, windows

    @property
    def mode(self) -> str:
        return key_of(self._read()[0], POOLING_MODES) if self.deterministic else "max"

    @property
    def deterministic(self) -> bool:
        return bool(self._read()[0] != raw.CUDNN_POOLING_MAX)

    @property
    def nan(self) -> str:
        return key_of(self._read()[1], NAN_OPTIONS)

    @property
    def window(self) -> Ints:
        return self._read()[2].window

    @property
    def stride(self) -> Ints:
        return self._read()[2].stride

    @property
    def padding(self) -> Ints:
        return self._read()[2].padding

    def output_shape(self, x: TensorDescriptor, *, ceil_mode: bool = False) -> Ints:
        """The shape of the result of pooling `x`."""
        if not isinstance(x, TensorDescriptor):
            raise ArgumentTypeError(f"x must be a TensorDescriptor, not {x!r}")
        return self._read()[2].output_shape(x.shape, ceil_mode)

    def _settings(self) -> dict[str, object]:
        names = ("mode", "window", "stride", "padding", "nan", "deterministic")
        return {name: getattr(self, name) for name in names}


def _buffers(count: int) -> "list[ctypes.Array[c_int]]":
    return [(c_int * MAX_RANK)() for _ in range(count)]
