"""Convolution for the target `numpy`: one matrix product for each tap of the window."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.targets.storage import load, store


def _pad_widths(padding: Any, axes: int) -> list[tuple[int, int]]:
    entries = padding if np.iterable(padding) else [padding] * axes
    return [(0, 0), (0, 0), *(tuple(np.broadcast_to(entry, 2)) for entry in entries)]


def _taps(
    padded: Any, window: Any, plane: Any, stride: Any, dilation: Any
) -> Iterator[tuple[Any, Any]]:
    """Each tap's index in w, and the view of the padded x that it meets."""
    stride, dilation = (np.broadcast_to(values, len(window)) for values in (stride, dilation))
    for tap in np.ndindex(*window):
        starts = tap * dilation
        stops = starts + np.subtract(plane, 1) * stride + 1
        yield (..., *tap), padded[..., *map(slice, starts, stops, stride)]


def _by_group(array: Any, groups: int) -> Any:
    """As (images, groups, a group's channels, places)."""
    return array.reshape(len(array), groups, array.shape[1] // groups, -1)


def _filters(w: Any, groups: int) -> Any:
    """One tap's, as (groups, a group's filters, a group's channels)."""
    return np.ascontiguousarray(w).reshape(groups, -1, w.shape[1])


def convolution(
    x: Any,
    w: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    bias: Any = None,
    activation: str | None = None,
    tf32: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    padded, w = np.pad(load(x), _pad_widths(padding, x.ndim - 2)), load(w)
    y = np.zeros(out.shape, w.dtype)
    for tap, met in _taps(padded, w.shape[2:], y.shape[2:], stride, dilation):
        y += (_filters(w[tap], groups) @ _by_group(met, groups)).reshape(y.shape)
    if bias is not None:
        y += load(bias).reshape(-1, *[1] * (x.ndim - 2))
    if activation not in (None, "relu"):
        raise NotImplementedError(f"this convolution has no {activation}")
    return store(np.maximum(y, 0) if activation else y, alpha, beta, out)


def convolution_backward_data(
    dy: Any,
    w: Any,
    x_shape: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    tf32: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    widths, dy, w = _pad_widths(padding, dy.ndim - 2), load(dy), load(w)
    padded, rows = np.pad(np.zeros(x_shape, w.dtype), widths), _by_group(dy, groups)
    for tap, met in _taps(padded, w.shape[2:], dy.shape[2:], stride, dilation):
        met += (_filters(w[tap], groups).mT @ rows).reshape(met.shape)
    inner = (slice(start, start + n) for (start, _), n in zip(widths, x_shape, strict=True))
    return store(padded[*inner], alpha, beta, out)


def convolution_backward_filter(
    dy: Any,
    x: Any,
    w_shape: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    tf32: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    padded, rows = np.pad(load(x), _pad_widths(padding, x.ndim - 2)), _by_group(load(dy), groups)
    dw = np.empty(w_shape, padded.dtype)
    for tap, met in _taps(padded, w_shape[2:], dy.shape[2:], stride, dilation):
        dw[tap] = (rows @ _by_group(met, groups).mT).sum(0).reshape(w_shape[:2])
    return store(dw, alpha, beta, out)
