"""A pooling's geometry."""

from typing import Any, NamedTuple

from cudnn_ctypes._arguments import Ints, c_ints
from cudnn_ctypes._errors import ArgumentError


class Windows(NamedTuple):
    """Each field has one entry for each spatial axis."""

    window: Ints
    stride: Ints
    padding: Ints

    @staticmethod
    def checked(window: Any, stride: Any, padding: Any, axes: int | None) -> "Windows":
        sizes = c_ints("window", window, least=1, count=axes)
        windows = Windows(
            sizes,
            sizes if stride is None else c_ints("stride", stride, least=1, count=len(sizes)),
            c_ints("padding", padding, least=0, count=len(sizes)),
        )
        if any(pad >= size for size, _, pad in zip(*windows, strict=True)):
            raise ArgumentError(
                f"padding {windows.padding} must be smaller than window {sizes}: "
                "no window may lie wholly in padding"
            )
        return windows

    def with_unit_axis(self, axis: int) -> "Windows":
        """The same pooling, over one more spatial axis of length 1."""
        pairs = zip(self, (1, 1, 0), strict=True)
        return Windows(*((*values[:axis], unit, *values[axis:]) for values, unit in pairs))

    def output_shape(self, shape: Ints, ceil_mode: bool = False) -> Ints:
        """The shape of the result, as ONNX and PyTorch define it."""
        if len(shape) != len(self.window) + 2:
            raise ArgumentError(f"window {self.window} does not suit a tensor of shape {shape}")
        counts = []
        for n, size, step, pad in zip(shape[2:], *self, strict=True):
            count = (n + 2 * pad - size + (step - 1 if ceil_mode else 0)) // step + 1
            counts.append(count - ((count - 1) * step >= n + pad))  # none starts in the padding
        if min(counts) < 1 or min(shape[2:]) < 1:
            raise ArgumentError(
                f"window {self.window} does not fit {shape[2:]} with padding {self.padding}"
            )
        return (*shape[:2], *counts)

    def padding_after(self, x: Ints, y: Ints) -> Ints:
        """The padding at each axis's end, from which the graph API derives the output's size."""
        return tuple(
            pad if (n + 2 * pad - size) // step + 1 == count else max(0, reach - n - pad)
            for n, count, size, step, pad in zip(x[2:], y[2:], *self, strict=True)
            for reach in [(count - 1) * step + size]
        )
