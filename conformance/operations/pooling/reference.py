"""Pooling, its gradient and their error bounds. docs/bounds.md derives the bounds."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from conformance.cases.case import Case
from conformance.cases.numerics import Array, Estimate, Ints, roundings
from conformance.cases.shapes import Box
from conformance.operations.pooling.sliding import Axis, slide, spread


class Geometry(NamedTuple):
    """One spatial axis of a case."""

    length: int
    size: int
    step: int
    padding: int
    ceil: bool

    @property
    def outputs(self) -> int:
        room = (self.length + 2 * self.padding - self.size) / self.step
        count = (math.ceil(room) if self.ceil else math.floor(room)) + 1
        return count - 1 if (count - 1) * self.step >= self.length + self.padding else count

    def inputs(self, windows: slice) -> slice:
        """The inputs that some windows cover."""
        start = windows.start * self.step - self.padding
        stop = (windows.stop - 1) * self.step - self.padding + self.size
        return slice(max(start, 0), min(stop, self.length))

    def windows(self, inputs: slice) -> slice:
        """The windows that cover some inputs: at least one, even if none does."""
        first = max(0, math.ceil((inputs.start + self.padding - self.size + 1) / self.step))
        first = min(first, self.outputs - 1)
        last = min(self.outputs - 1, (inputs.stop - 1 + self.padding) // self.step)
        return slice(first, max(first, last) + 1)

    def axis(self, windows: slice, origin: int) -> Axis:
        """Some windows, over data that starts at the input `origin`."""
        before = origin - (windows.start * self.step - self.padding)
        return Axis(self.size, self.step, before, windows.stop - windows.start)

    def divisors(self, windows: slice, with_padding: bool) -> Array:
        starts = np.arange(windows.start, windows.stop) * self.step - self.padding
        margin = self.padding if with_padding else 0
        ends = np.minimum(starts + self.size, self.length + margin)
        result: Array = ends - np.maximum(starts, -margin)
        return result


def geometry(case: Case) -> list[Geometry]:
    axes = zip(case.shape[2:], case["window"], case["stride"], case["padding"], strict=True)
    return [Geometry(*axis, case["ceil"]) for axis in axes]


def pooled_shape(case: Case) -> Ints:
    return (*case.shape[:2], *(axis.outputs for axis in geometry(case)))


class Region:
    """A box of windows, with the inputs that they cover."""

    def __init__(self, case: Case, windows: Box) -> None:
        self.case, self.windows = case, windows
        self.pairs = list(zip(geometry(case), windows[2:], strict=True))
        self.inputs = (*windows[:2], *(axis.inputs(part) for axis, part in self.pairs))

    def reduced(self, values: Array, combine: np.ufunc, neutral: Any) -> Array:
        for index, (axis, part) in enumerate(self.pairs, 2):
            values = slide(
                values, index, axis.axis(part, self.inputs[index].start), combine, neutral
            )
        return values

    def divisors(self, with_padding: bool) -> Array:
        factors = [axis.divisors(part, with_padding) for axis, part in self.pairs]
        return functools.reduce(np.multiply.outer, factors)

    def value(self, x: Array) -> Array:
        """The pooled values, in the precision of `x`, which covers `self.inputs`."""
        if not self.case.mode.startswith("max"):
            with_padding = self.case.mode == "average_include_padding"
            result: Array = self.reduced(x, np.add, 0) / self.divisors(with_padding)
            return result
        if self.case["nan"] == "ignore":
            return self.reduced(x, np.fmax, np.nan)
        return self.reduced(x, np.maximum, -np.inf) + 0.0  # which zero wins depends on the CPU


def forward(case: Case, x: Array, box: Box) -> Estimate:
    region, format = Region(case, box), case.format
    if case.mode.startswith("max"):
        value = region.value(x[region.inputs].astype(np.float64))
        return Estimate(value, free=np.isnan(value) if case["nan"] == "ignore" else None)
    values, terms = x[region.inputs].astype(format.exact), region.divisors(with_padding=False)
    error = roundings(terms + 2, format) * region.value(abs(values)) + terms * format.working.tiny
    return Estimate(region.value(values), error)


def backward(case: Case, dy: Array, x: Array, box: Box) -> Estimate:
    format = case.format
    covering = (axis.windows(part) for axis, part in zip(geometry(case), box[2:], strict=True))
    region = Region(case, (*box[:2], *covering))
    gradient = dy[region.windows].astype(format.exact)
    if case.mode.startswith("max"):
        value, size, terms = _routed(region, gradient, x, box)
        error = roundings(np.maximum(terms - 1, 0), format) * size
        return Estimate(value, error, free=np.isnan(x[box]))  # NaNs have no order among them
    gradient /= region.divisors(case.mode == "average_include_padding")
    value, size, terms = (
        _shared(region, values, box)
        for values in (gradient, abs(gradient), np.ones_like(gradient[:1, :1]))
    )
    return Estimate(value, roundings(terms + 2, format) * size + terms * format.working.tiny)


def _shared(region: Region, values: Array, box: Box) -> Array:
    """Give each window's value to all of its inputs."""
    for index, (axis, part) in enumerate(region.pairs, 2):
        wanted = box[index]
        values = spread(values, index, axis.axis(part, wanted.start), wanted.stop - wanted.start)
    return values


def _routed(region: Region, gradient: Array, x: Array, box: Box) -> Sequence[Array]:
    """Give each window's gradient to its first maximum. Return the sums, sizes and counts."""
    values = x[region.inputs].astype(np.float64)
    # One sliding maximum finds the winner, over keys that order by value (NaN on top) and then
    # by earliness.
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    keys = ranks * values.size + np.arange(values.size)[::-1].reshape(values.shape)
    winners = values.size - 1 - region.reduced(keys, np.maximum, -1).ravel() % values.size
    shape = tuple(part.stop - part.start for part in box)
    places = [
        index + covered.start - wanted.start
        for index, covered, wanted in zip(
            np.unravel_index(winners, values.shape), region.inputs, box, strict=True
        )
    ]
    inside = np.logical_and.reduce([(p >= 0) & (p < n) for p, n in zip(places, shape, strict=True)])
    targets = np.ravel_multi_index([place[inside] for place in places], shape)
    terms = gradient.ravel()[inside]
    totals = [np.zeros(math.prod(shape), gradient.dtype) for _ in range(3)]
    for total, addends in zip(totals, (terms, abs(terms), np.ones_like(terms)), strict=True):
        np.add.at(total, targets, addends)
    return [total.reshape(shape) for total in totals]
