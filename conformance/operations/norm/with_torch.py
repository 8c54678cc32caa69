"""Normalization for the PyTorch targets. On the GPU, PyTorch hands some batch norms to cuDNN."""

from collections.abc import Sequence
from typing import Any

import torch

from conformance.cases.numerics import Array
from conformance.targets.torch import Device, decline

aten = torch.ops.aten


def _tensors(device: Device, *arrays: Array | None) -> list[Any]:
    return [None if array is None else device.tensor(array) for array in arrays]


def _store(device: Device, results: Sequence[Any], outputs: Sequence[Array]) -> None:
    for result, out in zip(results, outputs, strict=False):
        decline(result.element_size() != out.itemsize, "float32 statistics for these dtypes")
        device.store(result.reshape(out.shape), out)


def _as_batch(x: Any) -> Any:
    """PyTorch's instance norm is the batch norm of one image with all the channels."""
    return x.contiguous().view(1, -1, *x.shape[2:])


def _check_rows(device: Device, x: Any, mode: str, scale: Any) -> None:
    is_mixed = scale.dtype != x.dtype
    decline(is_mixed and (mode == "rms" or device.name != "cpu"), "such norm in mixed dtypes")


def norm(
    device: Device,
    x: Array,
    mode: str,
    scale: Array,
    bias: Array | None,
    *,
    epsilon: float,
    training: bool,
    momentum: float,
    out: Any,
    running_mean: Array | None = None,
    running_var: Array | None = None,
) -> None:
    data, weight, shift, *running = _tensors(device, x, scale, bias, running_mean, running_var)
    if mode == "instance":
        data, weight, shift = _as_batch(data), weight.repeat(len(x)), shift.repeat(len(x))
    if mode in ("batch", "instance"):
        measures = training or running_mean is None
        settings = measures, momentum, epsilon, True
        results = aten._batch_norm_impl_index(data, weight, shift, *running, *settings)[:3]
    else:
        _check_rows(device, data, mode, weight)
        if mode == "layer":
            results = aten.native_layer_norm(data, scale.shape, weight, shift, epsilon)
        else:
            results = aten._fused_rms_norm(data, scale.shape, weight, epsilon)
    _store(device, results, out if training else [out])
    if training and running_mean is not None and running_var is not None:
        _store(device, running, [running_mean, running_var])


def norm_backward(
    device: Device,
    dy: Array,
    x: Array,
    mode: str,
    scale: Array,
    *,
    inverse_std: Array,
    epsilon: float,
    out: Any,
    mean: Array | None = None,
) -> None:
    gradient, data, weight, *saved = _tensors(device, dy, x, scale, mean, inverse_std)
    if mode in ("layer", "rms"):
        _check_rows(device, data, mode, weight)
    if mode == "rms":  # only the GPU has a kernel that takes the statistics
        leaves = data.requires_grad_(), weight.requires_grad_()
        y = torch.rms_norm(data, scale.shape, weight, epsilon)
        results = torch.autograd.grad(y, leaves, gradient)
    elif mode == "layer":
        decline(device.name == "cpu" and weight.element_size() < 4, "float32 statistics here")
        rest = *saved, weight, torch.zeros_like(weight), [True] * 3
        results = aten.native_layer_norm_backward(gradient, data, scale.shape, *rest)
    else:
        images = len(x) if mode == "instance" else 1
        if mode == "instance":
            gradient, data = _as_batch(gradient), _as_batch(data)
        rest = None, None, *(tensor.flatten() for tensor in saved), True, epsilon, [True] * 3
        dx, *sums = aten.native_batch_norm_backward(gradient, data, weight.repeat(images), *rest)
        results = dx, *(total.view(images, -1).sum(0) for total in sums)
    _store(device, results, out)
