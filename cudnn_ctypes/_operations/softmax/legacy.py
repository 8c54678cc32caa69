"""Softmax through the legacy call, which is its only engine."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution.blended import BlendedTask
from cudnn_ctypes._execution.repairs import Repair
from cudnn_ctypes._execution.tasks import Split
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._operations.softmax.calls import ALGORITHMS, FORMS, MODES

WARP = 32  # threads
LONG_ROW = 1024  # from this length on, the repair gives each row a warp of its own


@dataclass(frozen=True, kw_only=True)
class LegacySoftmax(BlendedTask):
    axis: int
    algorithm: str

    def splits(self) -> Iterable[Split]:
        return (self.along(axis) for axis in range(len(self.out.shape)) if axis != self.axis)

    def staging(self) -> Mapping[str, Ints]:
        return self.packed_like_out()  # cuDNN's kernels mix up their tensors' strides

    def _row_shape(self) -> tuple[int, int, int]:
        """The packed tensors as (outer, row, inner)."""
        order = self.out.order
        sizes, place = self.out.select(order).shape, order.index(self.axis)
        return math.prod(sizes[:place]), sizes[place], math.prod(sizes[place + 1 :])

    def cudnn_calls(self) -> Iterable[Call]:
        shape = self._row_shape()
        tensors = self.legacy_tensors({k: v.reshape((*shape, 1)) for k, v in self.views.items()})
        settings = ALGORITHMS[self.algorithm], MODES["channel" if shape[2] > 1 else "instance"]
        yield FORMS[self.direction].call(settings, tensors, self.blend)

    def repair(self) -> Repair | None:
        if self.direction == "backward" or self.algorithm == "fast":
            return None
        runs_first = self.algorithm == "accurate" and bool(self.in_place) and not self.updated
        masked = "shift_masked_rows" if runs_first else "masked_rows"
        outer, length, inner = shape = self._row_shape()
        rows_a_warp = 1 if length >= LONG_ROW else WARP

        def as_rows(views: Sequence[View]) -> list[View]:
            return [view.reshape(shape) for view in views]

        function = "log_rows" if self.algorithm == "log" else masked
        threads = -(-outer * inner // rows_a_warp) * WARP
        return Repair(__package__, function, "x", (rows_a_warp,), as_rows, threads, runs_first)
