"""Pooling for the target `numpy`, one axis at a time."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformance.targets.storage import load, store

Ints = tuple[int, ...]


def _padded(x: Any, axis: int, before: int, length: int, fill: Any) -> Any:
    """Move an axis to the front, and pad or crop it to `length`."""
    x = np.moveaxis(x, axis, 0)[: length - before]
    result = np.full_like(x, fill, shape=(length, *x.shape[1:]))
    result[before : before + len(x)] = x
    return result


def _windows(
    x: Any, combine: Any, fill: Any, window: Ints, stride: Ints, padding: Ints, counts: Ints
) -> Any:
    """Reduce every window, by joining runs whose lengths are the window's binary digits."""
    axes = zip(window, stride, padding, counts, strict=True)
    for axis, (size, step, before, count) in enumerate(axes, 2):
        reach = (count - 1) * step + 1
        total: Any = None
        runs, done = _padded(x, axis, before, reach - 1 + size, fill), 0
        for length in (1 << digit for digit in range(size.bit_length())):
            if size & length:
                part = runs[done : done + reach : step]
                total, done = part if total is None else combine(total, part), done + length
            if done < size:
                runs = combine(runs[:-length], runs[length:])
        x = np.moveaxis(total, 0, axis)
    return x


def _divisors(x: Any, mode: str, window: Ints, stride: Ints, padding: Ints, counts: Ints) -> Any:
    ones = np.ones((1, 1, *x.shape[2:]), x.dtype)
    if mode == "average_include_padding":
        ones = np.pad(ones, [(p, p) for p in (0, 0, *padding)], constant_values=1)
        padding = (0,) * len(padding)
    return _windows(ones, np.add, 0, window, stride, padding, counts)


def pool(
    x: Any,
    mode: str,
    window: Ints,
    *,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool = False,
    nan: str = "propagate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    x, geometry = load(x), (window, stride, padding, out.shape[2:])
    if mode == "max":
        y = _windows(x, np.maximum if nan == "propagate" else np.fmax, -np.inf, *geometry)
    else:
        shrink = 2.0 ** -int(np.prod(window)).bit_length()
        y, divisors = _windows(x, np.add, 0, *geometry), _divisors(x, mode, *geometry)
        y = y / divisors
        if not np.isfinite(y).all():  # a sum can overflow where the average does not
            scaled = _windows(x * shrink, np.add, 0, *geometry) / (divisors * shrink)
            y = np.where(np.isfinite(y), y, scaled)
    return store(y, alpha, beta, out)


def pool_backward(
    dy: Any,
    x: Any,
    y: Any,
    mode: str,
    window: Ints,
    *,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    dy, x, counts = load(dy), load(x), dy.shape[2:]
    if mode == "max":
        dx = np.zeros(x.size, x.dtype)
        np.add.at(dx, _first_maxima(x, window, stride, padding, counts).ravel(), dy.ravel())
        return store(dx.reshape(x.shape), alpha, beta, out)
    # Put each share at its window's start: an input then sums the starts up to a window behind it.
    starts = np.zeros((*x.shape[:2], *((np.array(counts) - 1) * stride + 1)), x.dtype)
    shares = dy / _divisors(x, mode, window, stride, padding, counts)
    starts[tuple(slice(None, None, step) for step in (1, 1, *stride))] = shares
    behind = tuple(size - 1 - pad for size, pad in zip(window, padding, strict=True))
    dx = _windows(starts, np.add, 0, window, (1,) * len(window), behind, x.shape[2:])
    return store(dx, alpha, beta, out)


def _first_maxima(x: Any, window: Ints, stride: Ints, padding: Ints, counts: Ints) -> Any:
    """The flat index of each window's first maximum. NaN counts as the largest value."""
    places = np.arange(x.size, dtype=np.uint32).reshape(x.shape)
    axes = enumerate(zip(window, stride, padding, counts, strict=True), 2)
    for axis, (size, step, before, count) in reversed(list(axes)):
        # Padding repeats the nearest element, which changes neither a maximum nor its place.
        picks = np.clip(np.arange((count - 1) * step + size) - before, 0, x.shape[axis] - 1)
        every = (*[slice(None)] * axis, slice(None, None, step))
        views = [sliding_window_view(a.take(picks, axis), size, axis)[every] for a in (x, places)]
        pieces = np.array_split(views[0], 1 + views[0].size // 2**22, axis)  # argmax copies each
        winners = np.concatenate([piece.argmax(-1) for piece in pieces], axis)[..., None]
        x, places = (np.take_along_axis(view, winners, -1)[..., 0] for view in views)
    return places
