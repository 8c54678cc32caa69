"""The array functions, as this package and PyTorch each spell them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cupy
import torch

import cudnn_ctypes as cudnn

aten = torch.ops.aten
KINDS = {
    "PyTorch": lambda tensor: tensor,
    "CuPy": cupy.from_dlpack,
    "own": lambda tensor: cudnn.to_device(tensor.cpu().numpy()),
}


class Operation(NamedTuple):
    """Both calls take the inputs, and then `out`. Ours takes the function to call before them."""

    function: Callable
    shapes: str  # a letter for each input and output: as x, pooled, filters, or channels
    ours: Callable
    theirs: Callable  # where PyTorch has no `out`, it allocates

    def arrays(self, shape, kind="PyTorch", has_out=True):
        n, c, h, w = shape
        shapes = {"x": shape, "p": (n, c, h // 2, w // 2), "w": (c, c, 3, 3), "c": (c,)}
        inputs, outputs = (
            tuple(KINDS[kind](torch.rand(shapes[letter], device="cuda")) for letter in letters)
            for letters in self.shapes.split()
        )
        return *inputs, None if not has_out else outputs if len(outputs) > 1 else outputs[0]


_INDICES = torch.zeros(2**25, dtype=torch.int64, device="cuda")
_FILTERS = torch.zeros(3, 3, 3, 3, device="cuda")
_GEOMETRY = None, (1, 1), (1, 1), (1, 1), False, (0, 0), 1


@functools.cache
def _indices(shape):
    """What PyTorch's max pooling keeps for its gradient."""
    return _INDICES[: shape.numel()].view(shape)


def _max_pool_backward(dy, x, y, out):
    arguments = dy, x, (2, 2), (2, 2), (0, 0), (1, 1), False, _indices(y.shape)
    if out is None:
        return aten.max_pool2d_with_indices_backward.default(*arguments)
    return aten.max_pool2d_with_indices_backward.grad_input(*arguments, grad_input=out)


OPERATIONS = {
    "tanh": Operation(
        cudnn.activation,
        "x x",
        lambda f, x, out: f(x, "tanh", out=out),
        lambda x, out: torch.tanh(x, out=out),
    ),
    "tanh backward": Operation(
        cudnn.activation_backward,
        "xxx x",
        lambda f, dy, x, y, out: f(dy, x, y, "tanh", out=out),
        lambda dy, x, y, out: (
            aten.tanh_backward.default(dy, y)
            if out is None
            else aten.tanh_backward.grad_input(dy, y, grad_input=out)
        ),
    ),
    "max pool": Operation(
        cudnn.pool,
        "x p",
        lambda f, x, out: f(x, "max", 2, out=out),
        lambda x, out: torch.max_pool2d(x, 2),
    ),
    "max pool backward": Operation(
        cudnn.pool_backward,
        "pxp x",
        lambda f, dy, x, y, out: f(dy, x, y, "max", 2, out=out),
        _max_pool_backward,
    ),
    "softmax": Operation(
        cudnn.softmax,
        "x x",
        lambda f, x, out: f(x, 1, out=out),
        lambda x, out: torch.softmax(x, 1, out=out),
    ),
    "softmax backward": Operation(
        cudnn.softmax_backward,
        "xx x",
        lambda f, dy, y, out: f(dy, y, 1, out=out),
        lambda dy, y, out: (
            torch._softmax_backward_data(dy, y, 1, y.dtype)
            if out is None
            else torch._softmax_backward_data(dy, y, 1, y.dtype, grad_input=out)
        ),
    ),
    "convolution": Operation(
        cudnn.convolution,
        "xw x",
        lambda f, x, w, out: f(x, w, padding=1, out=out),
        lambda x, w, out: torch.conv2d(x, w, None, 1, 1),
    ),
    "backward data": Operation(
        cudnn.convolution_backward_data,
        "xw x",
        lambda f, dy, w, out: f(dy, w, dy.shape, padding=1, out=out),
        lambda dy, w, out: torch.conv_transpose2d(dy, w, None, 1, 1),
    ),
    "backward filter": Operation(
        cudnn.convolution_backward_filter,
        "xx w",
        lambda f, dy, x, out: f(dy, x, (3, 3, 3, 3), padding=1, out=out),
        lambda dy, x, out: aten.convolution_backward.default(
            dy, x, _FILTERS, *_GEOMETRY, (False, True, False)
        ),
    ),
    "batch norm": Operation(
        cudnn.norm,
        "xcc xcc",
        lambda f, x, scale, bias, out: f(x, "batch", scale, bias, training=True, out=out),
        lambda x, scale, bias, out: torch.batch_norm(
            x, scale, bias, None, None, True, 0.1, 1e-5, True
        ),
    ),
    "batch norm backward": Operation(
        cudnn.norm_backward,
        "xxccc xcc",
        lambda f, dy, x, scale, mean, std, out: f(dy, x, "batch", scale, mean, std, out=out),
        lambda dy, x, scale, mean, std, out: aten.native_batch_norm_backward.default(
            dy, x, scale, None, None, mean, std, True, 1e-5, (True, True, True)
        ),
    ),
}
