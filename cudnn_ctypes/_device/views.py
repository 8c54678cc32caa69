"""Where an array's elements lie in memory."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from cudnn_ctypes._arguments import Ints


class View(NamedTuple):
    """A strided window on a buffer. Strides and the offset count elements."""

    shape: Ints
    strides: Ints
    offset: int = 0
    buffer: int = 0  # an index into the addresses that a launch is given

    @classmethod
    def packed(cls, shape: Ints, order: Sequence[int] | None = None) -> Self:
        """A view with no gaps, whose axes run from outermost to innermost in `order`."""
        return cls(shape, _packed_strides(shape, None if order is None else tuple(order)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> Ints:
        """The strides that matter: those of the axes longer than 1."""
        return tuple([step for n, step in zip(self.shape, self.strides, strict=True) if n > 1])

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest element's offset, and one past the highest's."""
        low = high = self.offset
        if 0 in self.shape:
            return low, high
        for n, step in zip(self.shape, self.strides, strict=True):
            if step < 0:
                low += (n - 1) * step
            else:
                high += (n - 1) * step
        return low, high + 1

    @property
    def span(self) -> int:
        low, high = self.bounds
        return high - low

    @property
    def order(self) -> Ints:
        """The axes from outermost to innermost. Broadcast and length-1 axes keep their place."""
        return _order(self.shape, self.strides)

    @property
    def is_channels_last(self) -> bool:
        return self.order[-1] == 1 or self.strides[1] == 1 < self.shape[1]

    @property
    def ascending(self) -> bool:
        return all(step > 0 for step in self.steps)

    @property
    def overlaps_itself(self) -> bool:
        """Whether two elements may share an address."""
        reach = 1
        for step, n in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if n > 1 and step < reach:
                return self.size > 0
            reach += step * (n - 1)
        return False

    def is_packed(self, order: Sequence[int] | None = None) -> bool:
        """Whether there are no gaps, with the axes in `order` or else in any order."""
        packed = View.packed(self.shape, order or self.order)
        return self.strides == packed.strides or self.steps == packed.steps

    def cut(self, axis: int, start: int, stop: int) -> Self:
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])

    def flipped(self, axis: int) -> Self:
        step = self.strides[axis]
        strides = (*self.strides[:axis], -step, *self.strides[axis + 1 :])
        return self._replace(strides=strides, offset=self.offset + (self.shape[axis] - 1) * step)

    def select(self, axes: Iterable[int | None]) -> Self:
        """Reorder the axes. None adds an axis of length 1."""
        axes = tuple(axes)
        shape = tuple([1 if axis is None else self.shape[axis] for axis in axes])
        strides = tuple([1 if axis is None else self.strides[axis] for axis in axes])
        return type(self)(shape, strides, self.offset, self.buffer)

    def reshape(self, shape: Ints) -> Self:
        """See the memory of a packed view under another shape."""
        return type(self)(shape, _packed_strides(shape, None), self.offset, self.buffer)

    def tidied(self) -> Self:
        """Give length-1 axes the stride of a packed tensor, by which cuDNN picks its kernels."""
        strides, step, span = list(self.strides), 1, self.span
        for axis in reversed(self.order):
            if self.shape[axis] == 1:
                strides[axis] = min(step, span)
            step = abs(strides[axis]) * self.shape[axis]
        return self._replace(strides=tuple(strides))


# Planning one call asks these of the same few views again and again.
@functools.lru_cache(64)
def _packed_strides(shape: Ints, order: Ints | None) -> Ints:
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


@functools.lru_cache(64)
def _order(shape: Ints, strides: Ints) -> Ints:
    free = [axis for axis, n in enumerate(shape) if n > 1 and strides[axis]]
    by_stride = iter(sorted(free, key=lambda axis: -abs(strides[axis])))
    return tuple([next(by_stride) if axis in free else axis for axis in range(len(shape))])


def axis_order(rank: int, channels_last: bool) -> Ints:
    """The axes of NCHW or of NHWC, at any rank, from outermost to innermost."""
    return (0, *range(2, rank), 1) if channels_last else tuple(range(rank))


def simplified(views: Sequence[View]) -> tuple[View, ...]:
    """Describe views of one shape with the fewest axes, in the memory order of the last."""
    if len(views[-1].shape) == 1:
        return tuple(views)
    shape: list[int] = []
    columns: list[Ints] = []
    for axis in views[-1].order:
        n, column = views[-1].shape[axis], tuple(view.strides[axis] for view in views)
        if columns and columns[-1] == tuple(step * n for step in column):
            shape[-1], columns[-1] = shape[-1] * n, column
        elif n != 1:
            shape.append(n)
            columns.append(column)
    if not shape:
        return tuple(view.reshape((1,)) for view in views)
    return tuple(
        view._replace(shape=tuple(shape), strides=strides)
        for view, strides in zip(views, zip(*columns, strict=True), strict=True)
    )
