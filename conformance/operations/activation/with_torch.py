"""Activations for the PyTorch targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from conformance.targets.torch import chosen, decline, run

aten = torch.ops.aten
_SOFTPLUS_LINEAR = 40  # PyTorch returns x beyond this; its default of 20 is too low for float64


def activation(x: Tensor, mode: str, *, coef: Any, nan: str, **blend: Any) -> None:
    decline(nan == "ignore" and mode in ("relu", "clipped_relu"), "nan=ignore")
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
        "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    }
    decline(x.dtype == torch.int8 and coef is not None and coef % 1, "fractional int8 ceiling")
    run(_kernel(kernels, mode, coef), [x], **blend)


def activation_backward(
    dy: Tensor, x: Tensor, y: Tensor, mode: str, *, coef: Any, nan: str, **blend: Any
) -> None:
    working = np.float64 if x.dtype == torch.float64 else np.float32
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
        "gelu_tanh": lambda dy, x, y: aten.gelu_backward(dy, x, approximate="tanh"),
    }
    run(_kernel(kernels, mode, coef), [dy, x, y], **blend)


def _kernel(kernels: dict[str, Any], mode: str, coef: Any) -> Any:
    decline(mode == "swish" and coef != 1, "swish with a coef other than 1")
    return chosen(kernels, mode)
