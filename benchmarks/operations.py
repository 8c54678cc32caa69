"""The six operations as this package, bare cuDNN, PyTorch and CuPy each spell them."""

import ctypes
import functools
from typing import Any, NamedTuple

import cupy
import torch

import cudnn_ctypes as cudnn
from cudnn_ctypes import raw

aten = torch.ops.aten


class Operation(NamedTuple):
    function: Any
    tensors: tuple  # the inputs, and then out
    options: tuple
    bare: tuple  # the C function's name, its settings, and the tensors in its order
    torch_call: Any
    cupy_call: Any = None


def operations(shape, dtype):
    x, dy, y, out = (torch.randn(shape, device="cuda").to(dtype) for _ in range(4))
    pooled, indices = torch.nn.functional.max_pool2d(x, 2, return_indices=True)
    small_dy, small_out = torch.randn_like(pooled), torch.empty_like(pooled)
    cx, cout = cupy.from_dlpack(x), cupy.from_dlpack(out)
    tanh, maximum = [cudnn.ActivationDescriptor("tanh")], [cudnn.PoolingDescriptor("max", (2, 2))]
    channel = [raw.CUDNN_SOFTMAX_ACCURATE, raw.CUDNN_SOFTMAX_MODE_CHANNEL]
    return {
        "tanh": Operation(
            cudnn.activation,
            (x, out),
            ("tanh",),
            ("cudnnActivationForward", tanh, (x, out)),
            lambda: torch.tanh(x, out=out),
            lambda: cupy.tanh(cx, out=cout),
        ),
        "tanh backward": Operation(
            cudnn.activation_backward,
            (dy, x, y, out),
            ("tanh",),
            ("cudnnActivationBackward", tanh, (y, dy, x, out)),
            lambda: aten.tanh_backward.grad_input(dy, y, grad_input=out),
        ),
        "max pool": Operation(
            cudnn.pool,
            (x, small_out),
            ("max", 2),
            ("cudnnPoolingForward", maximum, (x, small_out)),
            lambda: torch.max_pool2d(x, 2),
        ),
        "max pool backward": Operation(
            cudnn.pool_backward,
            (small_dy, x, pooled, out),
            ("max", 2),
            ("cudnnPoolingBackward", maximum, (pooled, small_dy, x, out)),
            lambda: aten.max_pool2d_with_indices_backward.grad_input(
                small_dy, x, [2, 2], [2, 2], [0, 0], [1, 1], False, indices, grad_input=out
            ),
        ),
        "softmax": Operation(
            cudnn.softmax,
            (x, out),
            (1,),
            ("cudnnSoftmaxForward", channel, (x, out)),
            lambda: torch.softmax(x, 1, out=out),
        ),
        "softmax backward": Operation(
            cudnn.softmax_backward,
            (dy, y, out),
            (1,),
            ("cudnnSoftmaxBackward", channel, (y, dy, out)),
            lambda: torch._softmax_backward_data(dy, y, 1, dtype, grad_input=out),
        ),
    }


class Bare:
    """The C call with its arguments ready, as machine words."""

    def __init__(self, name, settings, tensors):
        self.handle, self.scalars = cudnn.Handle(), (ctypes.c_float * 2)(1, 0)
        self.settings, dtype = settings, str(tensors[0].dtype).removeprefix("torch.")
        self.descriptors = [
            cudnn.TensorDescriptor(t.shape, dtype, strides=t.stride()) for t in tensors
        ]
        pairs = zip(self.descriptors, tensors, strict=True)
        data = [word for desc, tensor in pairs for word in (desc.pointer.value, tensor.data_ptr())]
        first = [s.pointer.value if hasattr(s, "pointer") else s for s in (self.handle, *settings)]
        alpha = ctypes.addressof(self.scalars)
        self.words = [*first, alpha, *data[:-2], alpha + 4, *data[-2:]]
        self.function = raw.undeclared(name)
        self.call = functools.partial(self.function, *map(ctypes.c_void_p, self.words))
        raw.check(name, self.call())
