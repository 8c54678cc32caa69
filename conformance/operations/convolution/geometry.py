"""A convolution's sizes, and which inputs each tap of its window meets."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from conformance.cases.case import Case
from conformance.cases.numerics import Ints
from conformance.cases.shapes import Box
from cudnn_ctypes._internal.calls import Geometry, convolution

FORWARD, BACKWARD_DATA, BACKWARD_FILTER = DIRECTIONS = (
    "forward",
    "backward_data",
    "backward_filter",
)
PARTS = convolution.PARTS


class Axis(NamedTuple):
    """Tap t of output y meets the input at y * stride + t * dilation - before."""

    size: int
    window: int
    stride: int
    before: int
    after: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.size + self.before + self.after - self.span) // self.stride + 1

    def inputs_of(self, ys: slice) -> slice:
        start = ys.start * self.stride - self.before
        return _clipped(
            start, start + (ys.stop - 1 - ys.start) * self.stride + self.span, self.size
        )

    def outputs_of(self, xs: slice) -> slice:
        start = (xs.start + self.before - self.span) // self.stride + 1
        return _clipped(start, (xs.stop - 1 + self.before) // self.stride + 1, self.outputs)

    def taps(self, xs: slice, ys: slice) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that joins two ranges, with the inputs and outputs that it joins within them."""
        for tap in range(self.window):
            shift = tap * self.dilation - self.before
            first = max(ys.start, -((shift - xs.start) // self.stride))
            last = min(ys.stop - 1, (xs.stop - 1 - shift) // self.stride)
            if first <= last:
                start, stop = (y * self.stride + shift - xs.start for y in (first, last))
                joined = slice(first - ys.start, last + 1 - ys.start)
                yield tap, slice(start, stop + 1, self.stride), joined


def _clipped(start: int, stop: int, size: int) -> slice:
    start = min(max(start, 0), size)
    return slice(start, max(start, min(stop, size)))


def axes(case: Case) -> list[Axis]:
    ones = (1,) * len(case["window"])
    before = case["padding"] or (0,) * len(ones)
    stride, after = case["stride"] or ones, case["padding_after"] or before
    columns = case.shape[2:], case["window"], stride, before, after, case["dilation"] or ones
    return [Axis(*values) for values in zip(*columns, strict=True)]


def settings(case: Case) -> Geometry:
    _, _, stride, before, after, dilation = zip(*axes(case), strict=True)
    return Geometry(stride, before, after, dilation, case["groups"])


def shapes(case: Case) -> dict[str, Ints]:
    """Those of x, w and y."""
    (images, channels, *_), filters = case.shape, case["filters"]
    w = filters, channels // case["groups"], *case["window"]
    return {"x": case.shape, "w": w, "y": (images, filters, *(a.outputs for a in axes(case)))}


def taps(all_axes: Sequence[Axis], xs: Box, ys: Box) -> Iterator[tuple[Ints, Box, Box]]:
    """`Axis.taps`, over every axis."""
    for combination in itertools.product(*map(Axis.taps, all_axes, xs, ys)):
        tap, inputs, outputs = zip(*combination, strict=True)
        yield tap, inputs, outputs


def terms(case: Case) -> int:
    """The most products in one output's sum."""
    _, w, y = shapes(case).values()
    if case.direction == BACKWARD_FILTER:
        return y[0] * math.prod(y[2:])
    return (w[1] if case.direction == FORWARD else w[0] // case["groups"]) * math.prod(w[2:])


def products(case: Case) -> int:
    """The multiplications of the whole convolution, counting those with the padding."""
    _, w, y = shapes(case).values()
    return math.prod(y) * math.prod(w[1:])
