"""The filter and convolution descriptors, and the handle's methods that take them."""

from collections.abc import Sequence
from ctypes import c_int
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DATA_TYPES, DType, Ints, c_ints, data_type, key_of
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._legacy.descriptors import (
    MAX_RANK,
    LegacyDescriptor,
    TensorDescriptor,
    int_buffers,
)
from cudnn_ctypes._legacy.handle import BaseHandle, Call, Described, require, with_descriptors
from cudnn_ctypes._operations.convolution import algorithms, choice
from cudnn_ctypes._operations.convolution.calls import Problem, checked_tf32
from cudnn_ctypes._operations.convolution.geometry import Geometry


class FilterDescriptor(LegacyDescriptor):
    """Packed filters. `shape` lists them, a group's channels and the window, in either layout."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, *, layout: str = "nchw") -> None:
        shape = c_ints("shape", shape, least=1)
        if len(shape) not in (4, 5):
            raise ArgumentError(f"shape must have 4 or 5 axes, not {shape}")
        super().__init__(algorithms.filter_recipe(shape, data_type(dtype), layout))

    def _fields(self) -> tuple[Ints, DType, str]:
        code, format, rank, (shape,) = c_int(), c_int(), c_int(), int_buffers(1)
        raw.cudnnGetFilterNdDescriptor(self.pointer, MAX_RANK, code, format, rank, shape)
        layout = key_of(format.value, algorithms.FORMATS)
        return tuple(shape[: rank.value]), key_of(code.value, DATA_TYPES), layout

    def _read(self) -> tuple[View, DType]:
        shape, dtype, layout = self._fields()
        return View.packed(shape, axis_order(len(shape), layout == "nhwc")), dtype

    @property
    def shape(self) -> Ints:
        return self._fields()[0]

    @property
    def dtype(self) -> DType:
        return self._fields()[1]

    @property
    def layout(self) -> str:
        return self._fields()[2]

    def _settings(self) -> dict[str, object]:
        return {"shape": self.shape, "dtype": self.dtype.name, "layout": self.layout}


class ConvolutionDescriptor(LegacyDescriptor):
    """A convolution of `dtype` data over two or three spatial axes, with no flip of the window.

    It has as many axes as any setting has values, or else two.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        *,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        tf32: bool = False,
    ) -> None:
        listed = (v for v in (stride, padding, dilation) if np.iterable(v))
        axes = next((len(list(v)) for v in listed if not isinstance(v, str)), 2)
        if axes not in (2, 3):
            raise ArgumentError(f"stride, padding and dilation must have 2 or 3 values, not {axes}")
        geometry = Geometry.checked(stride, padding, dilation, groups, axes)
        self._dtype = data_type(dtype)
        tensor_cores = algorithms.uses_tensor_cores(self._dtype, checked_tf32(tf32))
        super().__init__(algorithms.convolution_recipe(geometry, self._dtype, tensor_cores))

    def _read(self) -> Geometry:
        axes, mode, code, groups, arrays = c_int(), c_int(), c_int(), c_int(), int_buffers(3)
        raw.cudnnGetConvolutionNdDescriptor(self.pointer, 3, axes, *arrays, mode, code)
        raw.cudnnGetConvolutionGroupCount(self.pointer, groups)
        padding, stride, dilation = (tuple(values[: axes.value]) for values in arrays)
        return Geometry(stride, padding, padding, dilation, groups.value)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def stride(self) -> Ints:
        return self._read().stride

    @property
    def padding(self) -> Ints:
        return self._read().before

    @property
    def dilation(self) -> Ints:
        return self._read().dilation

    @property
    def groups(self) -> int:
        return self._read().groups

    @property
    def tf32(self) -> bool:
        raw.cudnnGetConvolutionMathType(self.pointer, math := c_int())
        return bool(self._dtype == "float32" and math.value == raw.CUDNN_DEFAULT_MATH)

    def output_shape(self, x: TensorDescriptor, w: FilterDescriptor) -> Ints:
        """The shape of y."""
        require("x", x, TensorDescriptor)
        require("w", w, FilterDescriptor)
        return self._read().output_shape(x.shape, w.shape)

    def _settings(self) -> dict[str, object]:
        names = ("stride", "padding", "dilation", "groups", "tf32")
        return {"dtype": self.dtype.name} | {name: getattr(self, name) for name in names}


class ConvolutionMethods(BaseHandle):
    def convolution_forward(
        self,
        x_desc: TensorDescriptor,
        x: Any,
        w_desc: FilterDescriptor,
        w: Any,
        convolution: ConvolutionDescriptor,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        algorithm: str | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Convolve `x`. The workspace is allocated and freed in stream order.

        `algorithm` is the end of a C name, such as "fft_tiling" or "algo_0". The default repeats
        bit for bit. Tensor cores are left out where they are known to go wrong.
        """
        arrays = with_descriptors(x=(x_desc, x)) | _filter("w", w_desc, w)
        arrays |= with_descriptors(y=(y_desc, y))
        self._convolve("forward", convolution, arrays, algorithm, alpha, beta)

    def convolution_bias_activation_forward(
        self,
        x_desc: TensorDescriptor,
        x: Any,
        w_desc: FilterDescriptor,
        w: Any,
        convolution: ConvolutionDescriptor,
        bias_desc: TensorDescriptor,
        bias: Any,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        activation: str | None = "relu",
        algorithm: str | None = None,
    ) -> None:
        """Set `y` to `activation(x * w + bias)`, for "relu" or None. `bias` is (1, K, 1, 1)."""
        if activation not in ("relu", None):
            raise ArgumentError(f"activation must be 'relu' or None, not {activation!r}")
        arrays = with_descriptors(x=(x_desc, x)) | _filter("w", w_desc, w)
        arrays |= with_descriptors(bias=(bias_desc, bias), y=(y_desc, y))
        shape = (1, y_desc.shape[1], *[1] * (len(y_desc.shape) - 2))
        if bias_desc.shape != shape:
            raise ArgumentError(f"bias has shape {bias_desc.shape}, but y needs {shape}")
        if not bias_desc._read()[0].is_packed():
            raise ArgumentError("bias must have no gaps: cuDNN disregards its stride")
        self._convolve("forward", convolution, arrays, algorithm, 1.0, 0.0, bool(activation))

    def convolution_backward_data(
        self,
        w_desc: FilterDescriptor,
        w: Any,
        dy_desc: TensorDescriptor,
        dy: Any,
        convolution: ConvolutionDescriptor,
        dx_desc: TensorDescriptor,
        dx: Any,
        *,
        algorithm: str | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Compute the gradient of x. See `convolution_forward`."""
        arrays = _filter("w", w_desc, w) | with_descriptors(dy=(dy_desc, dy), dx=(dx_desc, dx))
        self._convolve("backward_data", convolution, arrays, algorithm, alpha, beta)

    def convolution_backward_filter(
        self,
        x_desc: TensorDescriptor,
        x: Any,
        dy_desc: TensorDescriptor,
        dy: Any,
        convolution: ConvolutionDescriptor,
        dw_desc: FilterDescriptor,
        dw: Any,
        *,
        algorithm: str | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Compute the gradient of w. See `convolution_forward`."""
        arrays = with_descriptors(x=(x_desc, x), dy=(dy_desc, dy)) | _filter("dw", dw_desc, dw)
        self._convolve("backward_filter", convolution, arrays, algorithm, alpha, beta)

    def _convolve(
        self,
        direction: str,
        convolution: ConvolutionDescriptor,
        arrays: Described,
        algorithm: str | None,
        alpha: float,
        beta: float,
        relu: bool = False,
    ) -> None:
        require("convolution", convolution, ConvolutionDescriptor)

        def make_call(named: Tensors) -> Call:
            tensors = {name.removeprefix("d"): tensor for name, tensor in named.items()}
            if (dtype := same_dtype(named)) != convolution.dtype:
                raise ArgumentTypeError(
                    f"the arrays are {dtype}, the convolution {convolution.dtype}"
                )
            (x, w, y), geometry = (tensors[part].view.shape for part in "xwy"), convolution._read()
            if (expected := geometry.output_shape(x, w)) != y:
                raise ArgumentError(f"y has shape {y}, but x {x} and w {w} give {expected}")
            if "bias" in tensors:
                tensors["bias"] = Tensor(tensors["bias"].view.select([1]), dtype)
            blend = Blend.checked(alpha, beta, dtype)
            problem = Problem.of(direction, geometry, tensors, blend, relu)
            with self._device.active():
                return choice.safe_legacy_call(problem, algorithm, convolution.tf32, self)

        self._run(make_call, arrays, list(arrays)[-1:], {})


def _filter(name: str, descriptor: FilterDescriptor, array: Any) -> Described:
    require(f"{name}_desc", descriptor, FilterDescriptor)
    return {name: (descriptor, array)}
