"""Pooling on any GPU array."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes._arguments import NAN_OPTIONS, choice
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype, same_shape
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, UnsupportedError
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._execution.blended import OUT, BlendedFunction
from cudnn_ctypes._execution.dispatch import dispatch
from cudnn_ctypes._execution.tasks import Placement, Task
from cudnn_ctypes._operations.pooling.calls import MODES, Settings
from cudnn_ctypes._operations.pooling.graph import GraphPooling
from cudnn_ctypes._operations.pooling.legacy import Pooling
from cudnn_ctypes._operations.pooling.windows import Windows


class Options(NamedTuple):
    mode: str
    window: Any
    stride: Any
    padding: Any
    ceil_mode: bool
    alpha: float
    beta: float
    engine: str | None
    nan: str = "propagate"

    def windows(self, x: View) -> Windows:
        return Windows.checked(self.window, self.stride, self.padding, len(x.shape) - 2)


class _Pool(BlendedFunction[Options]):
    options_type = Options

    def results(self, inputs: Tensors, options: Options) -> Tensors:
        x, dtype = inputs["x"].view, same_dtype(inputs)
        choice("mode", options.mode, MODES)
        choice("nan", options.nan, NAN_OPTIONS)
        if not 3 <= len(x.shape) <= 5:
            raise ArgumentError(f"x must have N, C and 1 to 3 spatial axes, not shape {x.shape}")
        if options.ceil_mode not in (False, True):
            raise ArgumentTypeError(f"ceil_mode must be True or False, not {options.ceil_mode!r}")
        pooled = options.windows(x).output_shape(x.shape, bool(options.ceil_mode))
        if self is BACKWARD:
            if dtype.kind == "i":
                raise ArgumentTypeError(f"a gradient needs a float dtype, not {dtype}")
            if (given := same_shape({name: inputs[name] for name in ("dy", "y")})) != pooled:
                raise ArgumentError(f"y has shape {given}, but pooling x gives {pooled}")
        return {OUT: Tensor(View.packed(pooled if self is FORWARD else x.shape, x.order), dtype)}

    def candidates(self, placement: Placement, options: Options, bound: bool) -> Iterator[Task]:
        x = placement.views["x"]
        settings = Settings(options.mode, options.windows(x), options.nan)
        legacy = Pooling(settings=settings, **self.task_fields(placement, options))
        if len(x.shape) == 3:  # cuDNN has no 1-D pooling
            legacy = legacy.with_unit_axis(0)
        timed, is_one_point = bound and x.size >= tasks.LAUNCH_BOUND, max(x.shape[2:]) == 1
        if options.engine == "graph":
            if self is BACKWARD and is_one_point:  # NCHW is then NHWC too
                raise UnsupportedError("the graph API's pooling gradient fails on a 1x1 plane")
            yield from GraphPooling(**vars(legacy)).variants(timed)
            return
        yield legacy
        if options.engine is None and timed and legacy.dtype.kind != "i" and not is_one_point:
            variants = GraphPooling(**vars(legacy)).variants(timed)
            yield from filter(GraphPooling.rivals_legacy, variants)


FORWARD = _Pool("forward", ["x"])
BACKWARD = _Pool("backward", ["dy", "x", "y"])


@FORWARD.public
def pool(
    x: Any,
    mode: str,
    window: int | Sequence[int],
    *,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    nan: str = "propagate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: str | None = None,
) -> Any:
    """Compute `out = alpha * pooled(x) + beta * out`, and return `out`.

    Parameters
    ----------
    x : GPU array
        N, C and then one to three spatial axes, whatever their strides.
    mode : str
        max, average_include_padding or average_exclude_padding.
    window, stride, padding : int or one for each spatial axis
        `stride` defaults to `window`. `padding` goes on both sides, and is less than `window`.
    ceil_mode : bool
        Keep a last window that hangs over the padding's end, as ONNX and PyTorch do.
    nan : "propagate" or "ignore"
        With "ignore", max pooling skips NaN.

    See `activation` for the other parameters.
    """
    options = mode, window, stride, padding, ceil_mode, alpha, beta, engine, nan
    return dispatch(FORWARD, options, [x, out], stream)[-1]


@BACKWARD.public
def pool_backward(
    dy: Any,
    x: Any,
    y: Any,
    mode: str,
    window: int | Sequence[int],
    *,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: str | None = None,
) -> Any:
    """Compute the gradient of `y = pool(x, ...)`. The same inputs give the same bits.

    In max pooling, the first of tied maxima gets the gradient. See `pool`.
    """
    options = mode, window, stride, padding, ceil_mode, alpha, beta, engine
    return dispatch(BACKWARD, options, [dy, x, y, out], stream)[-1]
