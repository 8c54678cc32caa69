"""Dividing and staging a pooling, and running it through the legacy call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from cudnn_ctypes import _hazards, _work
from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._calls import Call
from cudnn_ctypes._descriptors import PoolingDescriptor, Windows
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._repair import Repair
from cudnn_ctypes._views import View
from cudnn_ctypes._work import Work

MAX_GRID = 65535  # images, and channels: cuDNN gives each an axis of the launch grid


@dataclass(frozen=True, kw_only=True)
class Pooling(Work):
    """The views are (x, y), or for the gradient (dy, x, y, dx), with 2 or 3 spatial axes."""

    mode: str
    windows: Windows
    nan: str
    # A part of a plane is pooled as a plane of its own, with a margin. The padding that cuDNN
    # imagines around it spoils the margin, so only this range of each axis is kept.
    keep: tuple[tuple[int, int, int], ...] = ()

    @property
    def backward(self) -> bool:
        return len(self.views) == 4

    @property
    def x(self) -> View:
        return self.views[1 if self.backward else 0]

    @property
    def y(self) -> View:
        return self.views[2 if self.backward else 1]

    def kept(self, out: View) -> View:
        for axis, start, stop in self.keep:
            out = out.cut(axis, start, stop)
        return out

    def staging(self) -> Sequence[Ints | None]:
        order = self.views[-1].order
        # Cutting channels out of a large NHWC tensor leaves its span as it was.
        direct = [v.ascending and v.span <= max(_work.MAX_SPAN, 1.5 * v.size) for v in self.views]
        direct[-1] = direct[-1] and not self.keep
        if self.backward:
            for i, j in (0, 2), (1, 3):  # dy shares its strides with y, and dx with x
                if not (direct[i] and direct[j] and self.views[i].steps == self.views[j].steps):
                    for k in i, j:
                        direct[k] = direct[k] and self.views[k].is_packed(order)
        return [None if ok else order for ok in direct]

    def parts(self) -> Sequence[Self]:
        for axis in 0, 1:
            if self.x.shape[axis] > MAX_GRID:
                return self.divided(axis)
        shapes = (self.x.shape, self.y.shape) if self.backward else (self.y.shape,)
        overflows = _hazards.pooling_overflows(self.windows.window, *shapes)
        if not overflows and not self.is_too_large():
            return ()
        axes = range(2 if overflows else 0, len(self.x.shape))
        for axis in sorted(axes, key=self.reach, reverse=True):
            if self.kept(self.views[-1]).shape[axis] > 1:
                halves = self.divided(axis) if axis < 2 else self._halves(axis)
                if axis < 2 or all(half.x.size <= 0.9 * self.x.size for half in halves):
                    return halves
        if overflows and len(self.x.shape) == 4:
            # A window as large as the plane cannot be divided. One more axis makes it narrow.
            views = tuple(view.select((0, 1, 2, 3, None)) for view in self.views)
            return [replace(self, views=views, windows=self.windows.with_unit_axis(2))]
        if overflows:
            raise UnsupportedError(
                f"window {self.windows.window} is too large to divide {self.x.shape[2:]} into "
                "volumes on which cuDNN writes all of its output"
            )
        return ()

    def _halves(self, axis: int) -> list[Self]:
        ranges = {kept: (start, stop) for kept, start, stop in self.keep}
        start, stop = ranges.get(axis, (0, self.views[-1].shape[axis]))
        middle = (start + stop) // 2
        return [self._part(axis, start, middle), self._part(axis, middle, stop)]

    def _part(self, axis: int, start: int, stop: int) -> Self:
        """The work that computes `start:stop` of the output along a spatial axis."""
        size, step, pad = (values[axis - 2] for values in self.windows)
        length, count = self.x.shape[axis], self.y.shape[axis]
        margin = -(-pad // step)  # the windows that reach into the padding on the left
        if self.backward:
            reaching = -(-(start + pad - size + 1) // step)  # the first window that holds `start`
            first = max(0, min(reaching - margin, start // step, count - 1))
            last = min(count, max(first, (stop - 1 + pad) // step) + 1)
        else:
            first, last = max(0, start - margin), stop
        low = first * step
        high = min(length, max((last - 1) * step - pad + size, stop if self.backward else 0))
        inputs, outputs = (axis, low, high), (axis, first, last)
        cuts = (outputs, inputs, outputs, inputs) if self.backward else (inputs, outputs)
        shift = cuts[-1][1]
        keep = tuple(kept for kept in self.keep if kept[0] != axis)
        if (start, stop) != cuts[-1][1:]:
            keep += ((axis, start - shift, stop - shift),)
        views = tuple(view.cut(*cut) for view, cut in zip(self.views, cuts, strict=True))
        return replace(self, views=views, keep=keep)

    def repair(self) -> Repair | None:
        if self.dtype.kind == "i":
            return None
        if self.mode == "max":
            kernel = "maximum_gradient" if self.backward else "maximum"
        elif self.backward or self.dtype.name == "float16":  # its sums are formed in float32
            return None
        else:
            kernel = "average"
        windows = self.windows.with_unit_axis(0) if len(self.x.shape) == 4 else self.windows
        flags = self.nan == "ignore", self.mode == "average_include_padding"
        settings = (*windows.window, *windows.stride, *windows.padding, *flags)
        return Repair("pooling", kernel, 2 if self.backward else 1, settings, _as_volumes)

    def calls(self) -> Iterable[Call]:
        window, stride, padding = self.windows
        settings = (
            PoolingDescriptor(self.mode, window, stride=stride, padding=padding, nan=self.nan),
        )
        if self.backward:
            dy, x, y, dx = self.views
            yield self.legacy_call("cudnnPoolingBackward", settings, (y, dy, x, dx))
        else:
            yield self.legacy_call("cudnnPoolingForward", settings, self.views)


def _as_volumes(views: Sequence[View]) -> list[View]:
    return [view.select((0, 1, None, 2, 3)) if len(view.shape) == 4 else view for view in views]
