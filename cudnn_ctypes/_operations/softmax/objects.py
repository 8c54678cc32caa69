"""The handle's softmax methods."""

from typing import Any

from cudnn_ctypes._arguments import choice
from cudnn_ctypes._errors import ArgumentTypeError, UnsupportedError
from cudnn_ctypes._legacy.descriptors import TensorDescriptor
from cudnn_ctypes._legacy.handle import (
    BaseHandle,
    Described,
    check_same_shape,
    with_descriptors,
)
from cudnn_ctypes._operations.softmax import hazards
from cudnn_ctypes._operations.softmax.calls import ALGORITHMS, FORMS, MODES


class SoftmaxMethods(BaseHandle):
    def softmax_forward(
        self,
        x_desc: TensorDescriptor,
        x: Any,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        algorithm: str = "accurate",
        mode: str = "channel",
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Take the softmax over C, or with `mode="instance"` over all but N. `y` may be `x`."""
        arrays = with_descriptors(x=(x_desc, x), y=(y_desc, y))
        settings = _settings(algorithm, mode, arrays)
        self._run_blended(FORMS["forward"], settings, arrays, alpha, beta, in_place=["x"])

    def softmax_backward(
        self,
        y_desc: TensorDescriptor,
        y: Any,
        dy_desc: TensorDescriptor,
        dy: Any,
        dx_desc: TensorDescriptor,
        dx: Any,
        *,
        algorithm: str = "accurate",
        mode: str = "channel",
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Compute a softmax's gradient. `dx` may be `dy`."""
        arrays = with_descriptors(y=(y_desc, y), dy=(dy_desc, dy), dx=(dx_desc, dx))
        settings = _settings(algorithm, mode, arrays)
        self._run_blended(FORMS["backward"], settings, arrays, alpha, beta, in_place=["dy"])


def _settings(algorithm: str, mode: str, arrays: Described) -> tuple[int, int]:
    check_same_shape(arrays)
    views, dtypes = zip(*(descriptor._read() for descriptor, _ in arrays.values()), strict=True)
    if dtypes[0].kind == "i":
        raise ArgumentTypeError(
            "softmax needs a float dtype: in int8, every probability rounds to 0 or 1"
        )
    is_5d_nhwc = mode == "channel" and hazards.has_5d_channels_last(views[0])
    if is_5d_nhwc or hazards.has_mixed_strides(views) or hazards.has_spaced_images(views[0]):
        raise UnsupportedError(
            "cuDNN's softmax is wrong where its tensors differ in strides, have gaps only between "
            "their images, or are 5-D NHWC: use softmax or softmax_backward, which take any layouts"
        )
    return choice("algorithm", algorithm, ALGORITHMS), choice("mode", mode, MODES)
