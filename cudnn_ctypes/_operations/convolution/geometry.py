"""Where a convolution's windows lie, and which shapes fit together."""

from typing import Any, NamedTuple

import numpy as np

from cudnn_ctypes._arguments import Ints, c_ints
from cudnn_ctypes._errors import ArgumentError


class Geometry(NamedTuple):
    """All but `groups` have one entry for each spatial axis."""

    stride: Ints
    before: Ints  # the padding at each axis's start
    after: Ints
    dilation: Ints
    groups: int

    @staticmethod
    def checked(stride: Any, padding: Any, dilation: Any, groups: Any, axes: int) -> "Geometry":
        entries = tuple(padding) if np.iterable(padding) else (padding,) * axes
        if len(entries) != axes or isinstance(padding, str):
            raise ArgumentError(
                f"padding must be an integer, or for each of {axes} axes an integer or a "
                f"(before, after) pair, not {padding!r}"
            )
        before, after = zip(*(c_ints("padding", e, least=0, count=2) for e in entries), strict=True)
        return Geometry(
            c_ints("stride", stride, least=1, count=axes),
            before,
            after,
            c_ints("dilation", dilation, least=1, count=axes),
            c_ints("groups", [groups], least=1)[0],
        )

    def with_unit_axis(self) -> "Geometry":
        """The same convolution, with a first spatial axis of length 1."""
        stride, before, after, dilation, groups = self
        return Geometry((1, *stride), (0, *before), (0, *after), (1, *dilation), groups)

    def spans(self, window: Ints) -> Ints:
        """How far a window reaches along each axis, with its dilation."""
        return tuple((n - 1) * step + 1 for n, step in zip(window, self.dilation, strict=True))

    def output_shape(self, x: Ints, w: Ints) -> Ints:
        """The shape of y, or an error that says why x and w do not fit together."""
        if not len(x) == len(w) == len(self.stride) + 2:
            raise ArgumentError(f"x {x} and w {w} must both have {len(self.stride) + 2} axes")
        if min(x[1:] + w) < 1:
            raise ArgumentError(f"only the batch may be empty, but x is {x} and w is {w}")
        if x[1] != w[1] * self.groups:
            raise ArgumentError(
                f"x has {x[1]} channels, but w {w} with groups={self.groups} "
                f"takes {w[1] * self.groups}"
            )
        if w[0] % self.groups:
            raise ArgumentError(f"w has {w[0]} filters, which groups={self.groups} does not divide")
        if min(plane := self.plane(x, w)) < 1:
            spans = self.spans(w[2:])
            raise ArgumentError(f"w spans {spans}, which does not fit x {x} with its padding")
        return (x[0], w[0], *plane)

    def plane(self, x: Ints, w: Ints) -> Ints:
        """The spatial sizes of y, unchecked."""
        axes = zip(x[2:], self.before, self.after, self.spans(w[2:]), self.stride, strict=True)
        return tuple((n + start + end - span) // step + 1 for n, start, end, span, step in axes)
