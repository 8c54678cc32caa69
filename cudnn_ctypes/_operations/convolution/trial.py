"""Checking an engine on exact data, at its real size, before `bind` trusts it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cudnn_ctypes._arguments import float_limits
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.launches import Launch
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution import compiler
from cudnn_ctypes._execution.blended import OUT
from cudnn_ctypes._execution.tasks import Task
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._legacy.handle import BaseHandle, Call
from cudnn_ctypes._operations.convolution.calls import PARTS, Problem

WARP = 32
_PARTS = ("x", "w", "y", "bias")  # as in trial.cu


@dataclass(frozen=True, kw_only=True)
class Trial(Task):
    """It overwrites every tensor, and gives its `verdict` on `tried`."""

    tried: Task
    problem: Problem
    verdict: View

    def parts(self) -> Sequence[Task]:
        return ()

    def calls(self) -> Iterable[Call | Task]:
        for part, (view, _) in self.problem.tensors.items():
            yield _Kernel("fill", self.problem, self.verdict, view.span, part)
        yield self.tried
        written = PARTS[self.problem.direction][OUT]
        threads = math.prod(self.problem.shape(written)) * (WARP if written == "w" else 1)
        yield _Kernel("verify", self.problem, self.verdict, threads, written)


class _Kernel(NamedTuple):
    function: str
    problem: Problem
    verdict: View
    threads: int
    part: str
    workspace: int = 0

    def build(self) -> "_Kernel":
        return self

    def prepare(self, handle: BaseHandle) -> Launch:
        call, places = b"", {}
        for part in _PARTS:
            tensor = self.problem.tensors.get(part, self.problem.tensors["y"])
            places[len(call)] = tensor.place
            call += compiler.packed(0, *_layout(tensor.view))
        places[len(call)] = self.verdict.buffer, 0
        source = compiler.Source(((__package__, "trial.cu"),), self.function, self.problem.dtype)
        return compiler.prepared(
            compiler.kernel(source, cuda.device().ordinal),
            self.threads,
            call + compiler.packed(0),
            compiler.packed(*_settings(self.problem), _PARTS.index(self.part)),
            handle._c_stream,
            places,
        )


def _layout(view: View) -> list[int]:
    view = view._replace(offset=0)
    view = view if len(view.shape) == 5 else view.select((0, 1, None, 2, 3))
    return [*view.shape, *view.strides, *view.bounds]


def _settings(problem: Problem) -> list[float]:
    direction, geometry, tensors, blend, relu, _ = problem
    geometry = geometry if len(geometry.stride) == 3 else geometry.with_unit_axis()
    # A plain sum is rounded once. With a bias or a blend, it may be stored on the way.
    is_plain, is_integer = blend == Blend() and "bias" not in tensors, problem.dtype.kind == "i"
    if is_plain or is_integer:
        slack = 0.0, float(not is_plain)
    else:
        about = float_limits(problem.dtype)
        slack = 2 * float(about.eps), float(about.smallest_subnormal)
    flags = _PARTS.index(PARTS[direction][OUT]), "bias" in tensors, relu, geometry.groups
    return [*flags, *geometry.stride, *geometry.before, *geometry.dilation, *blend, *slack]
