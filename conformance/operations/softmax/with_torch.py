"""Softmax for the PyTorch targets."""

from typing import Any

import torch
from torch import Tensor

from conformance.targets.torch import chosen, run

aten = torch.ops.aten


def softmax(x: Tensor, axis: int, *, algorithm: str, **blend: Any) -> None:
    kernel = chosen({"accurate": torch.softmax, "log": torch.log_softmax}, algorithm)
    run(lambda x: kernel(x, axis), [x], **blend)


def softmax_backward(dy: Tensor, y: Tensor, axis: int, *, algorithm: str, **blend: Any) -> None:
    kernels = {"accurate": aten._softmax_backward_data, "log": aten._log_softmax_backward_data}
    kernel = chosen(kernels, algorithm)
    run(lambda dy, y: kernel(dy, y, axis, y.dtype), [dy, y], **blend)
