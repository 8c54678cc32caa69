"""Pooling through the graph API's resample nodes.

Packed NHWC has engines of its own. Packed NCHW has one that runs the legacy kernels, and
everything else is staged to that.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import NAN_OPTIONS, Ints
from cudnn_ctypes._calls import Call
from cudnn_ctypes._descriptors import Windows
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._graph.backend import Descriptor, GraphCall, Tensor, executable
from cudnn_ctypes._pooling_work import Pooling
from cudnn_ctypes._views import View

MODES = {
    "max": raw.CUDNN_RESAMPLE_MAXPOOL,
    "average_include_padding": raw.CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING,
    "average_exclude_padding": raw.CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING,
}
TIMED_CONFIGS = 2
LARGEST_WINDOW = 128  # elements; beyond this, NHWC is staged
# NHWC has two forward engines. The fused one is fast, but its maximum drops NaN. The other keeps
# NaN, is 2-D only, and writes out of bounds for bfloat16 and for wide windows.
FUSED_ENGINE, PLANAR_ENGINE = 2, 3


@dataclass(frozen=True, kw_only=True)
class GraphPooling(Pooling):
    nth: int = 0
    channels_last: bool = False
    avoided: Ints = (PLANAR_ENGINE,)

    @classmethod
    def variants(cls, timed: bool, common: Any) -> Iterator[Self]:
        work = cls(**common)
        if work.dtype.kind == "i":
            raise UnsupportedError("pooling through the graph API needs a float dtype")
        is_nhwc = work.x.order[-1] == 1 and math.prod(work.windows.window) <= LARGEST_WINDOW
        if is_nhwc and (work.alpha, work.beta) == (1, 0):
            if work._suits_fused_engine():
                for nth in range(TIMED_CONFIGS if timed else 1):
                    yield replace(work, channels_last=True, nth=nth)
            elif work.mode == "max" and not work.backward and work.dtype.name != "bfloat16":
                yield replace(work, channels_last=True, avoided=(FUSED_ENGINE,))
        yield work

    def _suits_fused_engine(self) -> bool:
        if self.mode == "max":  # its gradient, too, crashes without an index tensor
            return self.nan == "ignore"
        # It would count ceil mode's overhang as padding.
        return self.mode == "average_exclude_padding" or self._after() == self.windows.padding

    def rivals_legacy(self) -> bool:
        return self.channels_last and PLANAR_ENGINE in self.avoided and not any(self.staging())

    def _after(self) -> Ints:
        """The padding at each axis's end, from which the graph API derives the output's size."""
        return tuple(
            pad if (n + 2 * pad - size) // step + 1 == count else max(0, reach - n - pad)
            for n, count, size, step, pad in zip(
                self.x.shape[2:], self.y.shape[2:], *self.windows, strict=True
            )
            for reach in [(count - 1) * step + size]
        )

    def _order(self) -> Ints:
        spatial = range(2, len(self.x.shape))
        return (0, *spatial, 1) if self.channels_last else (0, 1, *spatial)

    def staging(self) -> Sequence[Ints | None]:
        order = self._order()
        orders = [None if view.is_packed(order) else order for view in self.views]
        return [*orders[:-1], order if self.keep else orders[-1]]

    def calls(self) -> Iterable[Call]:
        views = {
            uid: view._replace(strides=View.packed(view.shape, self._order()).strides)
            for uid, view in enumerate(self.views, 1)
        }
        tensors = tuple(Tensor.of(view, self.dtype) for view in views.values())
        settings = self.mode, self.windows, self._after(), self.nan, self.alpha, self.beta
        avoided = () if self.backward else self.avoided
        plan = executable(
            _operations, tensors, *settings, dtype=self.dtype, nth=self.nth, avoided=avoided
        )
        yield GraphCall(plan, views, self.dtype, {})


def _operations(
    tensors: Sequence[Tensor],
    mode: str,
    windows: Windows,
    after: Ints,
    nan: str,
    alpha: float,
    beta: float,
) -> list[Descriptor]:
    settings = Descriptor(
        "RESAMPLE",
        mode=MODES[mode],
        comp_type=raw.CUDNN_DATA_DOUBLE if tensors[0].dtype.itemsize == 8 else raw.CUDNN_DATA_FLOAT,
        nan_propagation=NAN_OPTIONS[nan],
        padding_mode=raw.CUDNN_NEG_INF_PAD if mode == "max" else raw.CUDNN_ZERO_PAD,
        spatial_dims=len(after),
        window_dims=windows.window,
        strides=windows.stride,
        pre_paddings=windows.padding,
        post_paddings=after,
    )
    backward = len(tensors) == 4
    names = ("dydesc", "xdesc", "ydesc", "dxdesc") if backward else ("xdesc", "ydesc")
    ports = {name: tensors[index].descriptor(index + 1) for index, name in enumerate(names)}
    kind = "OPERATION_RESAMPLE_BWD" if backward else "OPERATION_RESAMPLE_FWD"
    return [Descriptor(kind, desc=settings, alpha=alpha, beta=beta, **ports)]
