"""cuDNN 9 through ctypes: thin bindings, and array functions above them that avoid its defects."""

import importlib
from typing import TYPE_CHECKING

from cudnn_ctypes import raw
from cudnn_ctypes._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DeviceError,
    Error,
    LibraryError,
    LibraryNotFoundError,
    MachineLimitError,
    NoDeviceError,
    StatusError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from cudnn_ctypes._device.array import DeviceArray, to_device
    from cudnn_ctypes._execution.bind import bind
    from cudnn_ctypes._legacy.descriptors import TensorDescriptor
    from cudnn_ctypes._operations.activation.functions import activation, activation_backward
    from cudnn_ctypes._operations.activation.objects import ActivationDescriptor
    from cudnn_ctypes._operations.convolution.functions import (
        convolution,
        convolution_backward_data,
        convolution_backward_filter,
    )
    from cudnn_ctypes._operations.convolution.objects import ConvolutionDescriptor, FilterDescriptor
    from cudnn_ctypes._operations.handle import Handle
    from cudnn_ctypes._operations.norm.functions import norm, norm_backward
    from cudnn_ctypes._operations.pooling.functions import pool, pool_backward
    from cudnn_ctypes._operations.pooling.objects import PoolingDescriptor
    from cudnn_ctypes._operations.softmax.functions import softmax, softmax_backward
else:
    # These bring in NumPy, which the loader and `report` should not wait for.
    _LAZY = {
        "_device.array": ["DeviceArray", "to_device"],
        "_execution.bind": ["bind"],
        "_legacy.descriptors": ["TensorDescriptor"],
        "_operations.activation.functions": ["activation", "activation_backward"],
        "_operations.activation.objects": ["ActivationDescriptor"],
        "_operations.convolution.functions": [
            "convolution",
            "convolution_backward_data",
            "convolution_backward_filter",
        ],
        "_operations.convolution.objects": ["ConvolutionDescriptor", "FilterDescriptor"],
        "_operations.handle": ["Handle"],
        "_operations.norm.functions": ["norm", "norm_backward"],
        "_operations.pooling.functions": ["pool", "pool_backward"],
        "_operations.pooling.objects": ["PoolingDescriptor"],
        "_operations.softmax.functions": ["softmax", "softmax_backward"],
    }

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "ActivationDescriptor",
    "ArgumentError",
    "ArgumentTypeError",
    "ClosedError",
    "ConvolutionDescriptor",
    "DeviceArray",
    "DeviceError",
    "Error",
    "FilterDescriptor",
    "Handle",
    "LibraryError",
    "LibraryNotFoundError",
    "MachineLimitError",
    "NoDeviceError",
    "PoolingDescriptor",
    "StatusError",
    "TensorDescriptor",
    "UnsupportedError",
    "activation",
    "activation_backward",
    "bind",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_filter",
    "norm",
    "norm_backward",
    "pool",
    "pool_backward",
    "raw",
    "softmax",
    "softmax_backward",
    "to_device",
]
