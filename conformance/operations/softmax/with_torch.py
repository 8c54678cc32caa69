"""Softmax for the PyTorch targets."""

from typing import Any

import torch

from conformance.cases.numerics import Array
from conformance.targets.torch import Device, chosen

aten = torch.ops.aten


def softmax(device: Device, x: Array, axis: int, *, algorithm: str, **blend: Any) -> None:
    kernel = chosen({"accurate": torch.softmax, "log": torch.log_softmax}, algorithm)
    device.run(lambda x: kernel(x, axis), [x], **blend)


def softmax_backward(
    device: Device, dy: Array, y: Array, axis: int, *, algorithm: str, **blend: Any
) -> None:
    kernels = {"accurate": aten._softmax_backward_data, "log": aten._log_softmax_backward_data}
    kernel = chosen(kernels, algorithm)
    device.run(lambda dy, y: kernel(dy, y, axis, y.dtype), [dy, y], **blend)
