"""Pooling for the PyTorch targets."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from conformance.cases.numerics import Ints
from conformance.targets.torch import decline, run


def pool(
    x: Tensor,
    mode: str,
    window: Ints,
    *,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    nan: str,
    **blend: Any,
) -> None:
    decline(nan == "ignore" and mode == "max", "nan=ignore")
    run(_pooling(x, mode, window, stride, padding, ceil_mode), [x], **blend)


def pool_backward(
    dy: Tensor,
    x: Tensor,
    y: Tensor,
    mode: str,
    window: Ints,
    *,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    **blend: Any,
) -> None:
    decline(mode == "max" and x.isnan().any(), "gradient to a window's first NaN")
    forward = _pooling(x, mode, window, stride, padding, ceil_mode)

    def backward(dy: Any, x: Any) -> Any:
        return torch.autograd.grad(forward(x.requires_grad_()), x, dy)[0]

    run(backward, [dy, x], **blend)


def _pooling(
    x: Tensor, mode: str, window: Ints, stride: Ints, padding: Ints, ceil_mode: bool
) -> Callable[[Any], Any]:
    is_wide = any(pad > size // 2 for pad, size in zip(padding, window, strict=True))
    decline(is_wide, "padding over half the window")
    if mode == "max":
        maximum = getattr(functional, f"max_pool{len(window)}d")
        return lambda x: maximum(x, window, stride, padding, ceil_mode=ceil_mode)
    decline(x.dtype == torch.int8, "int8 average")
    overhangs = any(size > n for size, n in zip(window, x.shape[2:], strict=True))
    decline(len(window) == 3 and overhangs, "3-D average with a window larger than the input")
    average = getattr(functional, f"avg_pool{len(window)}d")
    with_padding = mode == "average_include_padding"
    return lambda x: average(x, window, stride, padding, ceil_mode, with_padding)
