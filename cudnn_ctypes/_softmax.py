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
from cudnn_ctypes._repair import Repair
from cudnn_ctypes._views import View
from cudnn_ctypes._work import Work

WARP = 32  # threads
LONG_ROW = 1024  # from this length on, the repair gives each row a warp of its own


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
    subtracting the maximum and so can overflow. Softmax has only the legacy engine, and naming
    it leaves out the repair of masked rows and large logarithms.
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
    algorithm: str

    def free_axes(self) -> Iterable[int]:
        return (axis for axis in super().free_axes() if axis != self.axis)

    def staging(self) -> Sequence[Ints | None]:
        # cuDNN's softmax kernels mix up their tensors' strides, so all must be packed alike.
        order = self.views[-1].order
        return [None if view.is_packed(order) else order for view in self.views]

    def _as_rows(self, views: Sequence[View]) -> list[View]:
        """Packed views as (outer, row, inner)."""
        out = self.views[-1]
        sizes, place = out.select(out.order).shape, out.order.index(self.axis)
        shape = math.prod(sizes[:place]), sizes[place], math.prod(sizes[place + 1 :])
        return [view.reshape(shape) for view in views]

    def repair(self) -> Repair | None:
        if len(self.views) == 3 or self.algorithm == "fast":
            return None
        runs_first = self.algorithm == "accurate" and bool(self.in_place_of) and not self.beta
        masked = "shift_masked_rows" if runs_first else "masked_rows"
        kernel = "log_rows" if self.algorithm == "log" else masked
        length = self.views[-1].shape[self.axis]
        rows_a_warp = 1 if length >= LONG_ROW else WARP
        warps = -(-self.views[-1].size // length // rows_a_warp)
        return Repair("softmax", kernel, 0, (rows_a_warp,), self._as_rows, warps * WARP, runs_first)

    def calls(self) -> Iterable[Call]:
        *inputs, out = (view.select((0, 1, 2, None)) for view in self._as_rows(self.views))
        mode = SOFTMAX_MODES["channel" if out.shape[2] > 1 else "instance"]
        function = "cudnnSoftmaxForward" if len(inputs) == 1 else "cudnnSoftmaxBackward"
        settings = SOFTMAX_ALGORITHMS[self.algorithm], mode
        yield self.legacy_call(function, settings, (*reversed(inputs), out))


def _job(inputs: Sequence[View], dtype: DType, axis: int, algorithm: str) -> Job:
    shape = same_shape(dy=inputs[0], y=inputs[-1])
    choice("algorithm", algorithm, SOFTMAX_ALGORITHMS)
    if dtype.kind == "i":
        raise ArgumentTypeError(f"softmax needs a float dtype, not the integer type {dtype}")
    if not -len(shape) <= integer("axis", axis) < len(shape):
        raise ArgumentError(f"axis {axis} is out of range for shape {shape}")
    if shape[axis] > INT_MAX:
        raise UnsupportedError(f"axis {axis} has {shape[axis]} elements; cuDNN takes {INT_MAX}")

    def works(engine: str | None, bound: bool, **common: Any) -> Iterator[Work]:
        if engine == "graph":
            raise UnsupportedError("softmax has no graph engine: its legacy call is not deprecated")
        # cuDNN keeps the fast softmax's exponentials in its output, where they lose their range.
        is_narrow = engine is None and algorithm == "fast" and dtype.itemsize == 2
        chosen = "accurate" if is_narrow else algorithm
        yield LegacySoftmax(axis=axis % len(shape), algorithm=chosen, **common)

    return Job(shape, inputs[-1].order, works)


FORWARD = Operation(["x"], ["x"], _job)
BACKWARD = Operation(["dy", "y"], ["dy"], _job)
