"""Convolution on any GPU array."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from cudnn_ctypes._arguments import Ints, c_ints, choice
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._execution.blended import OUT, BlendedFunction
from cudnn_ctypes._execution.dispatch import dispatch
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.tasks import LAUNCH_BOUND, Placement, Task
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._operations.activation.calls import PARAMETERS
from cudnn_ctypes._operations.convolution.calls import PARTS, checked_tf32
from cudnn_ctypes._operations.convolution.geometry import Geometry
from cudnn_ctypes._operations.convolution.tasks import (
    LEGACY,
    Convolution,
    with_activation,
)

MOST_TIMED = 64  # configurations
PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | Sequence[int]]
# The modes that need no `coef`.
_ACTIVATIONS = {mode: mode for mode, given in PARAMETERS.items() if None not in given.values()}


class Options(NamedTuple):
    stride: Any
    padding: Any
    dilation: Any
    groups: int
    tf32: bool
    alpha: float
    beta: float
    engine: int | str | None
    shape: Any = None  # of a gradient
    activation: str | None = None

    def geometry(self, rank: int) -> Geometry:
        return Geometry.checked(self.stride, self.padding, self.dilation, self.groups, rank - 2)


class _Convolution(BlendedFunction[Options]):
    options_type = Options

    def called_with(self, given: dict[str, Any]) -> tuple[ArrayFunction[Options], dict[str, Any]]:
        if given.get("bias") is not None:
            return WITH_BIAS, given
        renamed = {"shape" if name.endswith("_shape") else name: v for name, v in given.items()}
        return self, {name: value for name, value in renamed.items() if name != "bias"}

    def results(self, inputs: Tensors, options: Options) -> Tensors:
        dtype, parts = same_dtype(inputs), PARTS[self.direction]
        shapes = {parts.get(name, name): tensor.view.shape for name, tensor in inputs.items()}
        main = inputs.get("x") or inputs["dy"]
        if not 3 <= (rank := len(main.view.shape)) <= 5:
            name = "x" if "x" in inputs else "dy"
            raise ArgumentError(
                f"{name} must have N, C and 1 to 3 spatial axes, not {main.view.shape}"
            )
        checked_tf32(options.tf32)
        if options.activation is not None:
            choice("activation", options.activation, _ACTIVATIONS)
        if dtype.kind == "i" and (self is not FORWARD or options.activation):
            raise ArgumentTypeError(
                "int8 has only the forward convolution, with no bias or activation"
            )
        if (written := parts[OUT]) != "y":
            shapes[written] = c_ints(f"{written}_shape", options.shape, least=0)
        y = options.geometry(rank).output_shape(shapes["x"], shapes["w"])
        _check_fit(shapes, y, written)
        order = axis_order(rank, main.view.is_channels_last)
        return {OUT: Tensor(View.packed(shapes.get(written, y), order), dtype)}

    def candidates(self, placement: Placement, options: Options, bound: bool) -> Iterator[Task]:
        task = Convolution(
            geometry=options.geometry(len(placement.views[OUT].shape)),
            tf32=bool(options.tf32) and placement.dtypes[OUT] == "float32",
            engine=_engine(options.engine),
            **self.task_fields(placement, options._replace(engine=None)),
        )
        mode = None if options.activation == "identity" else options.activation
        is_free = bound and task.engine == 0
        engines = range(MOST_TIMED) if is_free else [task.engine]
        passes = (False, True) if is_free and _may_add_bias_later(task) else (False,)
        for engine, has_bias_pass in itertools.product(engines, passes):
            yield with_activation(replace(task, engine=engine, has_bias_pass=has_bias_pass), mode)


def _may_add_bias_later(task: Convolution) -> bool:
    """That pass must be compiled, which only a large output repays."""
    is_large = task.out.size >= LAUNCH_BOUND and task.dtype != "float64"
    return "bias" in task.views and is_large and task.views["x"].is_channels_last


def _check_fit(shapes: dict[str, Ints], y: Ints, written: str) -> None:
    if shapes.get("y", y) != y:
        x, w = shapes["x"], shapes["w"]
        raise ArgumentError(f"dy has shape {shapes['y']}, but x {x} and w {w} give {y}")
    if shapes.get("bias", y[1:2]) != y[1:2]:
        raise ArgumentError(f"bias has shape {shapes['bias']}, but w has {y[1]} filters")
    if written == "w" and not y[0]:
        raise ArgumentError("the filter's gradient needs at least one image")


def _engine(given: int | str | None) -> int | Engine | str:
    if given is None or given == "graph":
        return 0
    is_legacy = isinstance(given, str) and given.partition("_")[0] == LEGACY
    return given if is_legacy else Engine.named(given)


def _exact(shape: Any) -> Any:
    """PyTorch's shapes are a subclass of tuple, which would miss the quick way in `dispatch`."""
    return tuple(shape) if isinstance(shape, tuple) else shape


FORWARD = _Convolution("forward", ["x", "w"])
WITH_BIAS = _Convolution("forward", ["x", "w", "bias"])
BACKWARD_DATA = _Convolution("backward_data", ["dy", "w"])
BACKWARD_FILTER = _Convolution("backward_filter", ["dy", "x"])


@FORWARD.public
def convolution(
    x: Any,
    w: Any,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    bias: Any = None,
    activation: str | None = None,
    tf32: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: int | str | None = None,
) -> Any:
    """Compute `out = alpha * activation(x * w + bias) + beta * out`, and return `out`.

    As in PyTorch, the window is not flipped. The same inputs give the same bits.

    Parameters
    ----------
    x : GPU array
        N, C and then one to three spatial axes, whatever their strides.
    w : GPU array
        The filters, C / `groups`, and the window.
    stride, dilation : int or one for each spatial axis
    padding : int, or for each spatial axis an int or a (before, after) pair
    bias : GPU array, optional
        One value for each filter.
    activation : str, optional
        A mode of the function `activation` that needs no `coef`.
    tf32 : bool
        Allow float32 inputs to be cut to 11 bits, for the tensor cores.
    engine : optional
        An engine's number, a configuration such as "76,tile_size=2", "legacy", or an algorithm
        such as "legacy_fft". By default, none is taken that is known to be wrong or inexact.

    See `activation` for the other parameters.
    """
    options = stride, padding, dilation, groups, tf32, alpha, beta, engine, None, activation
    if bias is None:
        return dispatch(FORWARD, options, [x, w, out], stream)[-1]
    return dispatch(WITH_BIAS, options, [x, w, bias, out], stream)[-1]


@BACKWARD_DATA.public
def convolution_backward_data(
    dy: Any,
    w: Any,
    x_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    tf32: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: int | str | None = None,
) -> Any:
    """Compute the gradient of x, which is also the transposed convolution. See `convolution`."""
    options = stride, padding, dilation, groups, tf32, alpha, beta, engine, _exact(x_shape)
    return dispatch(BACKWARD_DATA, options, [dy, w, out], stream)[-1]


@BACKWARD_FILTER.public
def convolution_backward_filter(
    dy: Any,
    x: Any,
    w_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    tf32: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: int | str | None = None,
) -> Any:
    """Compute the gradient of w. See `convolution`."""
    options = stride, padding, dilation, groups, tf32, alpha, beta, engine, _exact(w_shape)
    return dispatch(BACKWARD_FILTER, options, [dy, x, out], stream)[-1]
