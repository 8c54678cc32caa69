"""Softmax on any GPU array."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cudnn_ctypes._arguments import INT_MAX, DType, Ints, choice, integer
from cudnn_ctypes._calls import Call
from cudnn_ctypes._dispatch import Job, Operation, dispatch, same_shape
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, UnsupportedError
from cudnn_ctypes._modes import SOFTMAX_ALGORITHMS, SOFTMAX_MODES
from cudnn_ctypes._views import View
from cudnn_ctypes._work import Work


def softmax(
    x: Any,
    axis: int = -1,
    *,
    algorithm: str = "accurate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: str | None = None,
) -> Any:
    """Compute `out = alpha * exp(x) / sum(exp(x), axis) + beta * out`, and return `out`.

    `algorithm` is "accurate", "log" for the logarithm of the result, or "fast", which skips
    subtracting the maximum and so can overflow. Softmax has only the legacy engine.
    See `activation` for the other parameters.
    """
    return dispatch((FORWARD, alpha, beta, engine, axis, algorithm), (x, out), stream)


def softmax_backward(
    dy: Any,
    y: Any,
    axis: int = -1,
    *,
    algorithm: str = "accurate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: str | None = None,
) -> Any:
    """Compute the gradient `y * (dy - sum(y * dy))`, or for "log" `dy - exp(y) * sum(dy)`.

    `out` may be `dy`. See `softmax`.
    """
    return dispatch((BACKWARD, alpha, beta, engine, axis, algorithm), (dy, y, out), stream)


@dataclass(frozen=True, kw_only=True)
class LegacySoftmax(Work):
    axis: int
    algorithm: int

    def free_axes(self) -> Iterable[int]:
        return (axis for axis in super().free_axes() if axis != self.axis)

    def staging(self) -> Sequence[Ints | None]:
        # cuDNN's softmax kernels mix up their tensors' strides, so all must be packed alike.
        order = self.views[-1].order
        return [None if view.is_packed(order) else order for view in self.views]

    def calls(self) -> Iterable[Call]:
        out = self.views[-1]
        sizes, place = out.select(out.order).shape, out.order.index(self.axis)
        inner = math.prod(sizes[place + 1 :])
        shape = (math.prod(sizes[:place]), sizes[place], inner, 1)
        settings = self.algorithm, SOFTMAX_MODES["channel" if inner > 1 else "instance"]
        *inputs, out = (view.reshape(shape) for view in self.views)
        function = "cudnnSoftmaxForward" if len(inputs) == 1 else "cudnnSoftmaxBackward"
        yield self.legacy_call(function, settings, (*reversed(inputs), out))


def _job(inputs: Sequence[View], dtype: DType, axis: int, algorithm: str) -> Job:
    shape = same_shape(dy=inputs[0], y=inputs[-1])
    code = choice("algorithm", algorithm, SOFTMAX_ALGORITHMS)
    if dtype.kind == "i":
        raise ArgumentTypeError(f"softmax needs a float dtype, not the integer type {dtype}")
    if not -len(shape) <= integer("axis", axis) < len(shape):
        raise ArgumentError(f"axis {axis} is out of range for shape {shape}")
    if shape[axis] > INT_MAX:
        raise UnsupportedError(f"axis {axis} has {shape[axis]} elements; cuDNN takes {INT_MAX}")

    def works(engine: str | None, bound: bool, **common: Any) -> Iterator[Work]:
        if engine == "graph":
            raise UnsupportedError("softmax has no graph engine: its legacy call is not deprecated")
        yield LegacySoftmax(axis=axis % len(shape), algorithm=code, **common)

    return Job(shape, inputs[-1].order, works)


FORWARD = Operation(["x"], ["x"], _job)
BACKWARD = Operation(["dy", "y"], ["dy"], _job)
