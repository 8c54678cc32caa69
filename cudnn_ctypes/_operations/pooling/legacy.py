"""Dividing and staging a pooling, and running it through the legacy call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._execution.blended import OUT, BlendedTask
from cudnn_ctypes._execution.repairs import Repair
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._operations.pooling import hazards
from cudnn_ctypes._operations.pooling.calls import FORMS, POOLED, Settings


@dataclass(frozen=True, kw_only=True)
class Pooling(BlendedTask):
    settings: Settings
    # A part of a plane is pooled as a plane of its own, with a margin. The padding that cuDNN
    # imagines around it spoils the margin, so only this range of each axis is kept.
    keep: tuple[tuple[int, int, int], ...] = ()

    @property
    def backward(self) -> bool:
        return self.direction == "backward"

    @property
    def x(self) -> View:
        return self.views["x"]

    @property
    def y(self) -> View:
        return self.views[POOLED[self.direction]]

    def with_unit_axis(self, axis: int) -> Self:
        """The same task, over one more spatial axis of length 1."""
        axes = (*range(axis + 2), None, *range(axis + 2, len(self.x.shape)))
        views = {name: view.select(axes) for name, view in self.views.items()}
        settings = self.settings._replace(windows=self.settings.windows.with_unit_axis(axis))
        return replace(self, views=views, settings=settings)

    def kept(self, output: View) -> View:
        for axis, start, stop in self.keep:
            output = output.cut(axis, start, stop)
        return output

    def staging(self) -> Mapping[str, Ints]:
        views, order = self.views, self.out.order
        # Cutting channels out of a large NHWC tensor leaves its span as it was.
        staged = {
            name
            for name, view in views.items()
            if not view.ascending or view.span > max(tasks.MAX_SPAN, 1.5 * view.size)
        }
        staged |= {OUT} if self.keep else set()
        for pair in (("dy", "y"), ("x", OUT)) if self.backward else ():  # each shares its strides
            if staged.intersection(pair) or views[pair[0]].steps != views[pair[1]].steps:
                staged |= {name for name in pair if not views[name].is_packed(order)}
        return {name: order for name in views if name in staged}

    def parts(self) -> Sequence[Self]:
        for axis in 0, 1:
            if self.x.shape[axis] > hazards.MAX_GRID:
                return self.divided(self.along(axis))
        window = self.settings.windows.window
        overflows = hazards.overflows(window, self.out.shape, self.y.shape)
        if not overflows and not self.is_too_large():
            return ()
        axes = range(2 if overflows else 0, len(self.x.shape))
        for axis in sorted(axes, key=lambda axis: self.reach(self.along(axis)), reverse=True):
            if self.kept(self.out).shape[axis] > 1:
                halves = self.divided(self.along(axis)) if axis < 2 else self._halves(axis)
                if axis < 2 or all(half.x.size <= 0.9 * self.x.size for half in halves):
                    return halves
        if overflows and len(self.x.shape) == 4:
            # A window as large as the plane cannot be divided. One more axis makes it narrow.
            return [self.with_unit_axis(2)]
        if overflows:
            raise UnsupportedError(
                f"window {window} is too large to divide {self.x.shape[2:]} into "
                "volumes on which cuDNN writes all of its output"
            )
        return ()

    def _halves(self, axis: int) -> list[Self]:
        ranges = {kept: (start, stop) for kept, start, stop in self.keep}
        start, stop = ranges.get(axis, (0, self.out.shape[axis]))
        middle = (start + stop) // 2
        return [self._part(axis, start, middle), self._part(axis, middle, stop)]

    def _part(self, axis: int, start: int, stop: int) -> Self:
        """The task that computes `start:stop` of the output along a spatial axis."""
        size, step, pad = (values[axis - 2] for values in self.settings.windows)
        length, count = self.x.shape[axis], self.y.shape[axis]
        margin = -(-pad // step)  # the windows that reach into the padding on the left
        if self.backward:
            reaching = -(-(start + pad - size + 1) // step)  # the first window that holds `start`
            first = max(0, min(reaching - margin, start // step, count - 1))
            last = min(count, max(first, (stop - 1 + pad) // step) + 1)
        else:
            first, last = max(0, start - margin), stop
        high = min(length, max((last - 1) * step - pad + size, stop if self.backward else 0))
        inputs, windows = (first * step, high), (first, last)
        cuts = {"x": inputs, "dy": windows, "y": windows, OUT: inputs if self.backward else windows}
        shift = cuts[OUT][0]
        keep = tuple(kept for kept in self.keep if kept[0] != axis)
        if (start, stop) != cuts[OUT]:
            keep += ((axis, start - shift, stop - shift),)
        views = {name: view.cut(axis, *cuts[name]) for name, view in self.views.items()}
        return replace(self, views=views, keep=keep)

    def cudnn_calls(self) -> Iterable[Call]:
        tensors = self.legacy_tensors(self.views)
        yield FORMS[self.direction].call([self.settings.recipe()], tensors, self.blend)

    def repair(self) -> Repair | None:
        mode, windows, nan, _ = self.settings
        may_overflow = not self.backward and self.dtype.name != "float16"  # that adds in float32
        if self.dtype.kind == "i" or not (mode == "max" or may_overflow):
            return None
        function = f"maximum_{self.direction}" if mode == "max" else "average_forward"
        windows = windows.with_unit_axis(0) if len(self.x.shape) == 4 else windows
        flags = nan == "ignore", mode == "average_include_padding"
        values = (*windows.window, *windows.stride, *windows.padding, *flags)
        return Repair(__package__, function, POOLED[self.direction], values, _as_volumes)


def _as_volumes(views: Sequence[View]) -> list[View]:
    return [view.select((0, 1, None, 2, 3)) if len(view.shape) == 4 else view for view in views]
