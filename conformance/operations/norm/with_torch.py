"""Normalization for the PyTorch targets. On the GPU, PyTorch hands some batch norms to cuDNN."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from conformance.targets.torch import decline, store

aten = torch.ops.aten


def _store(results: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    for result, out in zip(results, outputs, strict=False):
        decline(result.itemsize != out.itemsize, "float32 statistics for these dtypes")
        store(result.reshape(out.shape), out)


def _as_batch(x: Any) -> Any:
    """PyTorch's instance norm is the batch norm of one image with all the channels."""
    return x.contiguous().view(1, -1, *x.shape[2:])


def _check_rows(x: Any, mode: str, scale: Any) -> None:
    is_mixed = scale.dtype != x.dtype
    decline(is_mixed and (mode == "rms" or not x.is_cpu), "such norm in mixed dtypes")


def norm(
    x: Tensor,
    mode: str,
    scale: Tensor,
    bias: Any,
    *,
    epsilon: float,
    training: bool,
    momentum: float,
    out: Any,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
) -> None:
    if mode == "instance":
        images = len(x)
        x, scale, bias = _as_batch(x), scale.repeat(images), bias.repeat(images)
    if mode in ("batch", "instance"):
        measures = training or running_mean is None
        settings = running_mean, running_var, measures, momentum, epsilon, True
        results = aten._batch_norm_impl_index(x, scale, bias, *settings)[:3]
    else:
        _check_rows(x, mode, scale)
        if mode == "layer":
            results = aten.native_layer_norm(x, scale.shape, scale, bias, epsilon)
        else:
            results = aten._fused_rms_norm(x, scale.shape, scale, epsilon)
    _store(results, out if training else [out])


def norm_backward(
    dy: Tensor,
    x: Tensor,
    mode: str,
    scale: Tensor,
    *,
    inverse_std: Tensor,
    epsilon: float,
    out: Any,
    mean: Any = None,
) -> None:
    if mode in ("layer", "rms"):
        _check_rows(x, mode, scale)
    if mode == "rms":  # only the GPU has a kernel that takes the statistics
        leaves = x.requires_grad_(), scale.requires_grad_()
        results = torch.autograd.grad(torch.rms_norm(x, scale.shape, scale, epsilon), leaves, dy)
    elif mode == "layer":
        decline(x.is_cpu and scale.itemsize < 4, "float32 statistics here")
        saved = mean, inverse_std, scale, torch.zeros_like(scale)
        results = aten.native_layer_norm_backward(dy, x, scale.shape, *saved, [True] * 3)
    else:
        images = len(x) if mode == "instance" else 1
        if mode == "instance":
            dy, x = _as_batch(dy), _as_batch(x)
        rest = None, None, mean.flatten(), inverse_std.flatten(), True, epsilon, [True] * 3
        dx, *sums = aten.native_batch_norm_backward(dy, x, scale.repeat(images), *rest)
        results = dx, *(total.view(images, -1).sum(0) for total in sums)
    _store(results, out)
