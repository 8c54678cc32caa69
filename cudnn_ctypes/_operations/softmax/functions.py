"""Softmax on any GPU array."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cudnn_ctypes._arguments import INT_MAX, choice, integer
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype, same_shape
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, UnsupportedError
from cudnn_ctypes._execution.blended import OUT, BlendedFunction
from cudnn_ctypes._execution.dispatch import dispatch
from cudnn_ctypes._execution.tasks import Placement, Task
from cudnn_ctypes._operations.softmax.calls import ALGORITHMS
from cudnn_ctypes._operations.softmax.legacy import LegacySoftmax


class Options(NamedTuple):
    axis: int
    algorithm: str
    alpha: float
    beta: float
    engine: str | None


class _Softmax(BlendedFunction[Options]):
    options_type = Options

    def results(self, inputs: Tensors, options: Options) -> Tensors:
        dtype, shape, axis = same_dtype(inputs), same_shape(inputs), options.axis
        choice("algorithm", options.algorithm, ALGORITHMS)
        if dtype.kind == "i":
            raise ArgumentTypeError(f"softmax needs a float dtype, not the integer type {dtype}")
        if not -len(shape) <= integer("axis", axis) < len(shape):
            raise ArgumentError(f"axis {axis} is out of range for shape {shape}")
        if shape[axis] > INT_MAX:
            raise UnsupportedError(f"axis {axis} has {shape[axis]} elements; cuDNN takes {INT_MAX}")
        model = inputs["x" if self is FORWARD else "y"].view
        return {OUT: Tensor(View.packed(shape, model.order), dtype)}

    def candidates(self, placement: Placement, options: Options, bound: bool) -> Iterator[Task]:
        if options.engine == "graph":
            raise UnsupportedError("softmax has no graph engine: its legacy call is not deprecated")
        algorithm, axis = options.algorithm, options.axis % len(placement.views[OUT].shape)
        # cuDNN keeps the fast softmax's exponentials in its output, where they lose their range.
        if options.engine is None and algorithm == "fast" and placement.dtypes[OUT].itemsize == 2:
            algorithm = "accurate"
        yield LegacySoftmax(axis=axis, algorithm=algorithm, **self.task_fields(placement, options))


FORWARD = _Softmax("forward", ["x"], in_place=["x"])
BACKWARD = _Softmax("backward", ["dy", "y"], in_place=["dy"])


@FORWARD.public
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
    options = axis, algorithm, alpha, beta, engine
    return dispatch(FORWARD, options, [x, out], stream)[-1]


@BACKWARD.public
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
    options = axis, algorithm, alpha, beta, engine
    return dispatch(BACKWARD, options, [dy, y, out], stream)[-1]
