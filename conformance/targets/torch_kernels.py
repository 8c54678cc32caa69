"""The six array functions on PyTorch's own kernels, in the case's own dtype.

Inputs keep their strides and alignment. PyTorch allocates the output, which is then copied.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from conformance.numerics import Array, Ints

aten = torch.ops.aten
_VECTOR_BYTES = 16  # the alignment on which PyTorch chooses its vectorized kernels
_SOFTPLUS_LINEAR = 40  # PyTorch returns x beyond this; its default of 20 is too low for float64


class Kernels:
    def __init__(self, device: str) -> None:
        self._device = device

    def activation(self, x: Array, mode: str, *, coef: Any, nan: str, **blend: Any) -> None:
        _decline(nan == "ignore" and mode in ("relu", "clipped_relu"), "nan=ignore")
        kernels = {
            "sigmoid": torch.sigmoid,
            "tanh": torch.tanh,
            "relu": torch.relu,
            "clipped_relu": lambda x: functional.hardtanh(x, 0, coef),
            "elu": lambda x: functional.elu(x, coef),
            "swish": functional.silu,
            "identity": torch.clone,
            "abs": torch.abs,
            "softplus": lambda x: functional.softplus(x, 1, _SOFTPLUS_LINEAR),
            "leaky_relu": lambda x: functional.leaky_relu(x, coef),
            "exp": torch.exp,
            "gelu": functional.gelu,
        }
        _decline(x.dtype == np.int8 and coef is not None and coef % 1, "fractional int8 ceiling")
        self._run(_chosen(kernels, mode, coef), [x], **blend)

    def activation_backward(
        self, dy: Array, x: Array, y: Array, mode: str, *, coef: Any, nan: str, **blend: Any
    ) -> None:
        working = np.float64 if x.dtype == np.float64 else np.float32
        kernels = {
            "sigmoid": lambda dy, x, y: aten.sigmoid_backward(dy, y),
            "tanh": lambda dy, x, y: aten.tanh_backward(dy, y),
            "relu": lambda dy, x, y: aten.threshold_backward(dy, x, 0),
            # At ELU's 0 and at the ceiling, cuDNN takes the slope 1 and PyTorch the other one.
            "clipped_relu": lambda dy, x, y: aten.hardtanh_backward(
                dy, x, 0, float(np.nextafter(working(coef), working(np.inf)))
            ),
            "elu": lambda dy, x, y: dy.where(x == 0, aten.elu_backward(dy, coef, 1, 1, False, x)),
            "swish": lambda dy, x, y: aten.silu_backward(dy, x),
            "identity": lambda dy, x, y: dy.clone(),
            "abs": lambda dy, x, y: dy * x.sgn(),
            "softplus": lambda dy, x, y: aten.softplus_backward(dy, x, 1, _SOFTPLUS_LINEAR),
            "leaky_relu": lambda dy, x, y: aten.leaky_relu_backward(dy, x, coef, False),
            "exp": lambda dy, x, y: dy * y,
            "gelu": lambda dy, x, y: aten.gelu_backward(dy, x),
        }
        self._run(_chosen(kernels, mode, coef), [dy, x, y], **blend)

    def pool(
        self,
        x: Array,
        mode: str,
        window: Ints,
        *,
        stride: Ints,
        padding: Ints,
        ceil_mode: bool,
        nan: str,
        **blend: Any,
    ) -> None:
        _decline(nan == "ignore" and mode == "max", "nan=ignore")
        self._run(_pooling(x, mode, window, stride, padding, ceil_mode), [x], **blend)

    def pool_backward(
        self,
        dy: Array,
        x: Array,
        y: Array,
        mode: str,
        window: Ints,
        *,
        stride: Ints,
        padding: Ints,
        ceil_mode: bool,
        **blend: Any,
    ) -> None:
        _decline(mode == "max" and np.isnan(x).any(), "gradient to a window's first NaN")
        forward = _pooling(x, mode, window, stride, padding, ceil_mode)

        def backward(dy: Any, x: Any) -> Any:
            return torch.autograd.grad(forward(x.requires_grad_()), x, dy)[0]

        self._run(backward, [dy, x], **blend)

    def softmax(self, x: Array, axis: int, *, algorithm: str, **blend: Any) -> None:
        kernel = _chosen({"accurate": torch.softmax, "log": torch.log_softmax}, algorithm)
        self._run(lambda x: kernel(x, axis), [x], **blend)

    def softmax_backward(
        self, dy: Array, y: Array, axis: int, *, algorithm: str, **blend: Any
    ) -> None:
        kernels = {"accurate": aten._softmax_backward_data, "log": aten._log_softmax_backward_data}
        kernel = _chosen(kernels, algorithm)
        self._run(lambda dy, y: kernel(dy, y, axis, y.dtype), [dy, y], **blend)

    def _run(
        self, kernel: Callable[..., Any], inputs: list[Array], alpha: float, beta: float, out: Array
    ) -> None:
        is_blend = (alpha, beta) != (1, 0)
        _decline(is_blend and out.itemsize < 4, "blend that rounds once, below float32")
        _decline(np.may_share_memory(inputs[0], out), "in-place form of every kernel")
        result = kernel(*map(self._tensor, inputs))
        if is_blend:
            result = alpha * result + beta * self._tensor(out) if beta else alpha * result
        bits = result.view(getattr(torch, _integer(out))).cpu().numpy()
        if bits.shape != out.shape:  # the assignment would broadcast
            raise ValueError(f"PyTorch's output has the shape {bits.shape}, not {out.shape}")
        out.view(bits.dtype)[...] = bits

    def _tensor(self, array: Array) -> Any:
        if min(array.strides) < 0:  # PyTorch has no such views
            array = array.copy()
        # As integers, because PyTorch does not read NumPy's bfloat16.
        tensor = torch.from_numpy(array.view(_integer(array)))
        if self._device != "cpu":
            shape, strides = tensor.shape, tensor.stride()
            span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            offset = array.ctypes.data % _VECTOR_BYTES // array.itemsize
            block = torch.empty(offset + span, dtype=tensor.dtype, device=self._device)
            block[offset:] = tensor.as_strided((span,), (1,))
            tensor = block.as_strided(shape, strides, offset)
        return tensor.view(getattr(torch, array.dtype.name))


def _integer(array: Array) -> str:
    return f"int{8 * array.itemsize}"


def _decline(is_lacking: Any, what: str) -> None:
    if is_lacking:
        raise NotImplementedError(f"PyTorch has no {what}")


def _chosen(kernels: dict[str, Any], mode: str, coef: Any = None) -> Any:
    _decline(mode not in kernels, f"kernel for the mode {mode}")
    _decline(mode == "swish" and coef != 1, "swish with a coef other than 1")
    return kernels[mode]


def _pooling(
    x: Array, mode: str, window: Ints, stride: Ints, padding: Ints, ceil_mode: bool
) -> Callable[[Any], Any]:
    is_wide = any(pad > size // 2 for pad, size in zip(padding, window, strict=True))
    _decline(is_wide, "padding over half the window")
    if mode == "max":
        maximum = getattr(functional, f"max_pool{len(window)}d")
        return lambda x: maximum(x, window, stride, padding, ceil_mode=ceil_mode)
    _decline(x.dtype == np.int8, "int8 average")
    overhangs = any(size > n for size, n in zip(window, x.shape[2:], strict=True))
    _decline(len(window) == 3 and overhangs, "3-D average with a window larger than the input")
    average = getattr(functional, f"avg_pool{len(window)}d")
    with_padding = mode == "average_include_padding"
    return lambda x: average(x, window, stride, padding, ceil_mode, with_padding)
