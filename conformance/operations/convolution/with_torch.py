"""Convolution for the PyTorch targets. On the GPU, PyTorch hands it to its own cuDNN."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from conformance.cases.numerics import Ints
from conformance.targets.torch import decline, run


def _forward(
    dtype: Any, stride: Ints, padding: Any, dilation: Ints, groups: int, tf32: bool
) -> Callable[..., Any]:
    decline(dtype == torch.int8, "int8 convolution")
    torch.backends.cudnn.allow_tf32 = tf32
    kernel = getattr(functional, f"conv{len(stride)}d")
    shared = [min(pair) for pair in padding]  # it pads both ends alike, so the rest is copied in
    rest = [end - min(pair) for pair in reversed(padding) for end in pair]

    def forward(x: Any, w: Any, bias: Any = None) -> Any:
        x = functional.pad(x, rest) if any(rest) else x
        return kernel(x, w, bias, stride, shared, dilation, groups)

    return forward


def convolution(
    x: Tensor,
    w: Tensor,
    *,
    bias: Tensor | None,
    activation: str | None,
    alpha: float,
    beta: float,
    out: Tensor,
    **settings: Any,
) -> None:
    forward = _forward(x.dtype, **settings)
    kernel = (lambda *inputs: torch.relu(forward(*inputs))) if activation else forward
    run(kernel, [x, w] if bias is None else [x, w, bias], alpha, beta, out)


def _gradient(dy: Any, other: Any, shape: Ints, forward: Callable[..., Any]) -> Any:
    """The gradient of a linear function does not depend on where it is taken."""
    is_channels_last = other.ndim > 3 and other.stride(1) == 1 < other.shape[1]
    point = other.new_zeros((shape[0], *shape[2:], shape[1])).movedim(-1, 1)
    point = (point if is_channels_last else point.contiguous()).requires_grad_()
    return torch.autograd.grad(forward(point, other), point, dy)[0]


def convolution_backward_data(
    dy: Tensor,
    w: Tensor,
    x_shape: Ints,
    *,
    alpha: float,
    beta: float,
    out: Tensor,
    **settings: Any,
) -> None:
    forward = _forward(dy.dtype, **settings)
    run(lambda dy, w: _gradient(dy, w, x_shape, forward), [dy, w], alpha, beta, out)


def convolution_backward_filter(
    dy: Tensor,
    x: Tensor,
    w_shape: Ints,
    *,
    alpha: float,
    beta: float,
    out: Tensor,
    **settings: Any,
) -> None:
    forward = _forward(dy.dtype, **settings)

    def backward(dy: Any, x: Any) -> Any:
        return _gradient(dy, x, w_shape, lambda w, x: forward(x, w))

    run(backward, [dy, x], alpha, beta, out)
