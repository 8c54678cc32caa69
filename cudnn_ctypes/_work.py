"""Turning an operation on any views into launches that cuDNN gets right.

One mechanism serves every operation: work that is too large is divided, and tensors in a layout
that cuDNN cannot take are staged through packed copies.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from cudnn_ctypes._arguments import DType, Ints
from cudnn_ctypes._calls import SCRATCH, Call, LegacyCall, Tensor
from cudnn_ctypes._descriptors import MAX_RANK, TensorDescriptor
from cudnn_ctypes._repair import Repair, RepairCall
from cudnn_ctypes._resource import Resource
from cudnn_ctypes._views import View, simplified

MAX_SPAN = 2**30  # elements under one descriptor; kernels fail some way short of 2^31
MAX_STAGED = 2**26  # elements in one staged copy, where the work can be divided
LAUNCH_BOUND = 2**18  # below this many elements, a launch costs more than its kernel


class Plan(NamedTuple):
    calls: tuple[Call, ...]
    scratch: int  # bytes


@dataclass(frozen=True, kw_only=True)
class Work(ABC):
    """`out = alpha * f(inputs) + beta * out` on some views, of which `out` is the last."""

    views: tuple[View, ...]
    dtype: DType
    alpha: float = 1.0
    beta: float = 0.0
    in_place_of: Ints = ()  # the inputs that are the very memory of `out`
    is_repaired: bool = False  # otherwise the result is cuDNN's own
    last_resort: bool = False  # `bind` takes it only if no other way works

    @abstractmethod
    def calls(self) -> Iterable[Call]:
        """The launches, once the work is small enough and its views are staged."""

    def staging(self) -> Sequence[Ints | None]:
        """For each view, the axis order of the packed copy that must stand in for it, or None."""
        return [None] * len(self.views)

    def repair(self) -> Repair | None:
        """What mends the outputs that `calls` may get wrong."""
        return None

    def needs_old_output(self) -> bool:
        """Whether a repair will read memory that cuDNN has overwritten by then."""
        repair = self.repair() if self.is_repaired and (self.beta or self.in_place_of) else None
        return repair is not None and not repair.runs_first

    def free_axes(self) -> Iterable[int]:
        """The axes along which the work falls into independent parts."""
        return range(len(self.views[-1].shape))

    def room(self, size: int) -> int:
        """The elements to set aside for a staged copy."""
        return -(-size // 256) * 256

    def kept(self, out: View) -> View:
        """The part of the output that this work is there to compute."""
        return out

    def is_too_large(self) -> bool:
        return (self.views[-1].size > MAX_STAGED and self.needs_old_output()) or any(
            view.span > MAX_SPAN if order is None else view.size > MAX_STAGED
            for view, order in zip(self.views, self.staging(), strict=True)
        )

    def parts(self) -> Sequence["Work"]:
        """Smaller works that add up to this one, or none if it can run whole."""
        axes = [axis for axis in self.free_axes() if self.views[-1].shape[axis] > 1]
        if not axes or not self.is_too_large():
            return ()
        return self.divided(max(axes, key=self.reach))

    def reach(self, axis: int) -> int:
        return max((view.shape[axis] - 1) * abs(view.strides[axis]) for view in self.views)

    def divided(self, axis: int, at: int | None = None) -> Sequence[Self]:
        """Cut in two along a free axis; by default at a power of two, which keeps alignment."""
        n = self.views[-1].shape[axis]
        at = at or power_of_two_within(n - 1)
        return [
            replace(self, views=tuple(view.cut(axis, start, stop) for view in self.views))
            for start, stop in ((0, at), (at, n))
        ]

    def legacy_call(
        self, function: str, settings: tuple[Resource | int, ...], views: Iterable[View]
    ) -> LegacyCall:
        tensors = [Tensor(_descriptor(*v[:2], self.dtype), v.buffer, v.offset) for v in views]
        return LegacyCall(function, settings, tuple(tensors), self.dtype, self.alpha, self.beta)


def power_of_two_within(number: int) -> int:
    return 1 << (number.bit_length() - 1)


@functools.lru_cache(256)
def _descriptor(shape: Ints, strides: Ints, dtype: DType) -> TensorDescriptor:
    view = View(shape, strides).select([*[None] * (4 - len(shape)), *range(len(shape))])
    return TensorDescriptor(view.shape, dtype, strides=view.tidied().strides)


def plan(work: Work) -> Plan:
    """Divide and stage `work`. Its parts run one after another, and share the scratch space."""
    if not work.views[-1].size:
        return Plan((), 0)
    if parts := work.parts():
        plans = [plan(part) for part in parts]
        calls = tuple(call for part in plans for call in part.calls)
        return Plan(calls, max(part.scratch for part in plans))
    top = 0

    def set_aside(view: View, order: Ints) -> View:
        nonlocal top
        start, top = top, top + work.room(view.size)
        return View.packed(view.shape, order)._replace(offset=start, buffer=SCRATCH)

    pairs = zip(work.views, work.staging(), strict=True)
    views = tuple(view if order is None else set_aside(view, order) for view, order in pairs)
    copies = list(zip(work.views[:-1], views[:-1], strict=True))
    out, staged_out = work.kept(work.views[-1]), work.kept(views[-1])
    if work.beta:  # blending in the staged copy rounds once, where blending on the way back won't
        copies.append((out, staged_out))
    old = views[-1]
    if work.needs_old_output():
        old = set_aside(old, old.order)
        copies.append((work.views[-1], old))
    calls = (
        *(call for source, copy in copies for call in _copy(source, copy, work.dtype)),
        *_with_repair(replace(work, views=views), old),
        *_copy(staged_out, out, work.dtype),
    )
    return Plan(calls, top * work.dtype.itemsize)


def _with_repair(work: Work, old: View) -> list[Call]:
    """The launches of a staged work. `old` holds what its output held before them."""
    calls = list(work.calls())
    if work.is_repaired and (repair := work.repair()):
        lost = work.in_place_of if work.needs_old_output() else ()
        views = [old if index in lost else view for index, view in enumerate(work.views)]
        mend = RepairCall(repair, [*views, old], work.dtype, work.alpha, work.beta)
        calls.insert(0 if repair.runs_first else len(calls), mend)
    return calls


def _copy(source: View, destination: View, dtype: DType) -> list[Call]:
    if source == destination:
        return []
    for axis, n in enumerate(source.shape):
        if n > 1 and source.strides[axis] == 0:
            # cuDNN refuses a stride of 0, so copy one slice and then double it.
            calls, done = _copy(source.cut(axis, 0, 1), destination.cut(axis, 0, 1), dtype), 1
            while done < n:
                more = min(done, n - done)
                twin = destination.cut(axis, done, done + more)
                calls += _copy(destination.cut(axis, 0, more), twin, dtype)
                done += more
            return calls
        if destination.strides[axis] < 0:
            source, destination = source.flipped(axis), destination.flipped(axis)
    return list(plan(_Copy(views=simplified((source, destination)), dtype=dtype)).calls)


@dataclass(frozen=True, kw_only=True)
class _Copy(Work):
    def parts(self) -> Sequence[Work]:
        shape = simplified(self.views)[-1].shape
        if len(shape) > MAX_RANK:
            return replace(self, views=simplified(self.views)).divided(shape.index(min(shape)))
        return super().parts()

    def calls(self) -> Iterable[Call]:
        yield self.legacy_call("cudnnTransformTensor", (), simplified(self.views))
