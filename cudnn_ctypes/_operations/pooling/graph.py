"""Pooling through the graph API's resample nodes.

Packed NHWC has engines of its own. Packed NCHW has one that runs the legacy kernels, and
everything else is staged to that.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device.tensors import Tensor
from cudnn_ctypes._device.views import axis_order
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._execution.blended import OUT
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._operations.pooling.calls import graph_call
from cudnn_ctypes._operations.pooling.legacy import Pooling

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

    def variants(self, timed: bool) -> Iterator["GraphPooling"]:
        """This task on each engine that is right for it."""
        if self.dtype.kind == "i":
            raise UnsupportedError("pooling through the graph API needs a float dtype")
        mode, windows, *_ = self.settings
        is_nhwc = self.x.order[-1] == 1 and math.prod(windows.window) <= LARGEST_WINDOW
        if is_nhwc and self.blend == Blend():
            if self._suits_fused_engine():
                for nth in range(TIMED_CONFIGS if timed else 1):
                    yield replace(self, channels_last=True, nth=nth)
            elif mode == "max" and not self.backward and self.dtype.name != "bfloat16":
                yield replace(self, channels_last=True, avoided=(FUSED_ENGINE,))
        yield self

    def _suits_fused_engine(self) -> bool:
        mode, windows, nan, _ = self.settings
        if mode == "max":  # its gradient, too, crashes without an index tensor
            return nan == "ignore"
        # It would count ceil mode's overhang as padding.
        has_overhang = windows.padding_after(self.x.shape, self.y.shape) != windows.padding
        return mode == "average_exclude_padding" or not has_overhang

    def rivals_legacy(self) -> bool:
        return self.channels_last and PLANAR_ENGINE in self.avoided and not self.staging()

    def staging(self) -> Mapping[str, Ints]:
        order = axis_order(len(self.x.shape), self.channels_last)
        return {
            name: order
            for name, view in self.views.items()
            if not view.is_packed(order) or (name == OUT and self.keep)
        }

    def cudnn_calls(self) -> Iterable[Call]:
        tensors = {name: Tensor(view, self.dtype) for name, view in self.views.items()}
        call = graph_call(self.direction, self.settings, tensors, self.blend, self.channels_last)
        yield call.with_choice(self.nth, () if self.backward else self.avoided)
