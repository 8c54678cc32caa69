"""Sliding reductions along one axis, at a cost that does not grow with the window."""

from typing import Any, NamedTuple

import numpy as np

from conformance.cases.numerics import Array

DIRECT = 8  # up to this window, combining shifted slices is the quicker way


class Axis(NamedTuple):
    """`outputs` windows of `size`, `step` apart. The first starts `before` ahead of the data."""

    size: int
    step: int
    before: int
    outputs: int


def _along(axis: int, *bounds: int | None) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(*bounds))


def slide(values: Array, axis: int, windows: Axis, combine: np.ufunc, neutral: Any) -> Array:
    """Reduce each window. Positions outside the data hold `neutral`."""
    size, step, before, count = windows
    last = (count - 1) * step + 1  # one past the last window's start
    length = last - 1 + size if size <= DIRECT else -(-(last - 1 + size) // size) * size
    padded = np.full(
        (*values.shape[:axis], length, *values.shape[axis + 1 :]), neutral, values.dtype
    )
    start = min(length, max(before, 0))
    data = values[_along(axis, max(-before, 0), max(length - before, 0))]
    padded[_along(axis, start, start + data.shape[axis])] = data
    if size <= DIRECT:
        result: Array = padded[_along(axis, 0, last, step)].copy()
        for shift in range(1, size):
            combine(result, padded[_along(axis, shift, shift + last, step)], out=result)
        return result
    # Van Herk's method: a window is the end of one block of `size`, and the start of the next.
    # Nothing is subtracted, so infinities and NaN stay within their windows.
    blocks = padded.reshape(*values.shape[:axis], -1, size, *values.shape[axis + 1 :])
    ends = np.flip(combine.accumulate(np.flip(blocks, axis + 1), axis + 1), axis + 1)
    starts = combine.accumulate(blocks, axis + 1)
    starts[_along(axis + 1, size - 1, None)] = neutral  # such a window is one whole block
    joined: Array = combine(
        ends.reshape(padded.shape)[_along(axis, 0, last, step)],
        starts.reshape(padded.shape)[_along(axis, size - 1, size - 1 + last, step)],
    )
    return joined


def spread(values: Array, axis: int, windows: Axis, length: int) -> Array:
    """For each of `length` positions, sum the values of the windows that hold it."""
    size, step, before, count = windows
    shape = (*values.shape[:axis], (count - 1) * step + 1, *values.shape[axis + 1 :])
    at_starts = np.zeros(shape, values.dtype)
    at_starts[_along(axis, None, None, step)] = values
    return slide(at_starts, axis, Axis(size, 1, size - 1 - before, length), np.add, 0)
