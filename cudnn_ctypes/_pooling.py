"""Pooling on any GPU array."""

from collections.abc import Iterator, Sequence
from typing import Any

from cudnn_ctypes._arguments import NAN_OPTIONS, DType, choice
from cudnn_ctypes._descriptors import Windows
from cudnn_ctypes._dispatch import Job, Operation, dispatch, same_shape
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, UnsupportedError
from cudnn_ctypes._graph.resample import GraphPooling
from cudnn_ctypes._modes import POOLING_MODES
from cudnn_ctypes._pooling_work import Pooling
from cudnn_ctypes._views import View
from cudnn_ctypes._work import LAUNCH_BOUND, Work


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
    request = (FORWARD, alpha, beta, engine, mode, window, stride, padding, ceil_mode, nan)
    return dispatch(request, (x, out), stream)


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
    request = (BACKWARD, alpha, beta, engine, mode, window, stride, padding, ceil_mode)
    return dispatch(request, (dy, x, y, out), stream)


def _job(
    inputs: Sequence[View],
    dtype: DType,
    mode: str,
    window: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    nan: str = "propagate",
) -> Job:
    backward = len(inputs) == 3
    x = inputs[1 if backward else 0]
    choice("mode", mode, POOLING_MODES)
    choice("nan", nan, NAN_OPTIONS)
    if not 3 <= len(x.shape) <= 5:
        raise ArgumentError(f"x must have N, C and 1 to 3 spatial axes, not shape {x.shape}")
    if backward and dtype.kind == "i":
        raise ArgumentTypeError(f"a gradient needs a float dtype, not {dtype}")
    if ceil_mode not in (False, True):
        raise ArgumentTypeError(f"ceil_mode must be True or False, not {ceil_mode!r}")
    windows = Windows.checked(window, stride, padding, len(x.shape) - 2)
    pooled = windows.output_shape(x.shape, bool(ceil_mode))
    if backward and same_shape(dy=inputs[0], y=inputs[2]) != pooled:
        raise ArgumentError(f"y has shape {inputs[2].shape}, but pooling x gives {pooled}")

    def works(engine: str | None, bound: bool, **common: Any) -> Iterator[Work]:
        common |= {"mode": mode, "windows": windows, "nan": nan}
        if len(x.shape) == 3:  # cuDNN has no 1-D pooling
            common["views"] = tuple(view.select((0, 1, None, 2)) for view in common["views"])
            common["windows"] = windows.with_unit_axis(0)
        timed = bound and x.size >= LAUNCH_BOUND
        if engine == "graph":
            if backward and max(x.shape[2:]) == 1:  # NCHW is then NHWC too
                raise UnsupportedError("the graph API's pooling gradient fails on a 1x1 plane")
            yield from GraphPooling.variants(timed, common)
            return
        yield Pooling(**common)
        if engine is None and timed and dtype.kind != "i" and max(x.shape[2:]) > 1:
            yield from (w for w in GraphPooling.variants(timed, common) if w.rivals_legacy())

    return Job(x.shape if backward else pooled, x.order, works)


FORWARD = Operation(["x"], [], _job)
BACKWARD = Operation(["dy", "x", "y"], [], _job)
