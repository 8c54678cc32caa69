"""The refusals that cuDNN documents for its compute calls. Each must leave the output alone."""

import functools
from collections.abc import Callable
from ctypes import byref, c_float
from typing import Any

import numpy as np

import cudnn_ctypes as cudnn
from conformance.host import judged, status_of
from conformance.results import Result
from conformance.targets.base import Target
from cudnn_ctypes import raw

# Each tensor is a letter: the usual one, or one with another Size, Layout or Dtype, or all Int32.
_REFUSALS = {
    "activation-identity": ("ActivationForward", "uu", "BAD_PARAM"),
    "activation-shapes": ("ActivationForward", "uS", "BAD_PARAM"),
    "activation-dtypes": ("ActivationForward", "uD", "BAD_PARAM"),
    "activation-int32": ("ActivationForward", "II", "NOT_SUPPORTED"),
    "activation-backward-shapes": ("ActivationBackward", "uuuS", "NOT_SUPPORTED"),
    "activation-backward-strides": ("ActivationBackward", "uLuu", "NOT_SUPPORTED"),
    "activation-backward-dtypes": ("ActivationBackward", "uuuD", "NOT_SUPPORTED"),
    "pooling-channels": ("PoolingForward", "uS", "BAD_PARAM"),
    "pooling-dtypes": ("PoolingForward", "uD", "BAD_PARAM"),
    "pooling-backward-dy-strides": ("PoolingBackward", "uLuu", "BAD_PARAM"),
    "pooling-backward-dx-strides": ("PoolingBackward", "uuuL", "BAD_PARAM"),
    "pooling-backward-dtypes": ("PoolingBackward", "uuuD", "BAD_PARAM"),
    "softmax-shapes": ("SoftmaxForward", "uS", "BAD_PARAM"),
    "softmax-dtypes": ("SoftmaxForward", "uD", "BAD_PARAM"),
    "softmax-backward-shapes": ("SoftmaxBackward", "uuS", "BAD_PARAM"),
    "softmax-backward-strides": ("SoftmaxBackward", "uLu", "BAD_PARAM"),
}


def _descriptor(letter: str) -> cudnn.TensorDescriptor:
    tensor = cudnn.TensorDescriptor(
        (2, 2 if letter == "S" else 3, 4, 5),
        "float16" if letter == "D" else "float32",
        layout="nhwc" if letter == "L" else "nchw",
    )
    if letter == "I":
        format_, int32 = raw.CUDNN_TENSOR_NCHW, raw.CUDNN_DATA_INT32
        raw.cudnnSetTensor4dDescriptor(tensor.pointer, format_, int32, *tensor.shape)
    return tensor


def _probe(name: str, function: str, letters: str, expected: str) -> tuple[Any, Any]:
    activation, pooling = cudnn.ActivationDescriptor("tanh"), cudnn.PoolingDescriptor("max", (1, 1))
    if name == "activation-identity":
        raw.cudnnSetActivationDescriptor(activation.pointer, raw.CUDNN_ACTIVATION_IDENTITY, 1, 0)
    settings: Any = {
        "A": [activation.pointer],
        "P": [pooling.pointer],
        "S": [raw.CUDNN_SOFTMAX_ACCURATE, raw.CUDNN_SOFTMAX_MODE_CHANNEL],
    }[function[0]]
    contents = np.arange(4 * 120, dtype=np.float32).reshape(4, 120)
    buffers, descriptors = cudnn.to_device(contents), [_descriptor(letter) for letter in letters]
    tensors = [v for i, d in enumerate(descriptors) for v in (d.pointer, buffers[i].pointer)]
    one, zero = byref(c_float(1)), byref(c_float(0))
    with cudnn.Handle() as handle:
        arguments = handle.pointer, *settings, one, *tensors[:-2], zero, *tensors[-2:]
        status = status_of(lambda: getattr(raw, f"cudnn{function}")(*arguments))
    touched = "" if np.array_equal(buffers.numpy(), contents) else ", and memory was changed"
    # The documentation and the library do not always agree on which of the two it is.
    refused = status in ("BAD_PARAM", "NOT_SUPPORTED")
    return expected, (expected if refused else status) + touched


REFUSALS: dict[str, Callable[[Target], Result]] = {
    f"refusal/{name}": functools.partial(
        judged, functools.partial(_probe, name, *details), needs_gpu=True
    )
    for name, details in _REFUSALS.items()
}
