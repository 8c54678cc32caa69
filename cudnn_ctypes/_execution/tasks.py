"""Turning a call on any views into launches that cuDNN gets right.

One mechanism serves every operation: a task that is too large is divided, and tensors in a layout
that cuDNN cannot take are staged through packed copies.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeAlias

from cudnn_ctypes._arguments import DType, Ints
from cudnn_ctypes._device.tensors import SCRATCH, Tensor, Tensors
from cudnn_ctypes._device.views import View, simplified
from cudnn_ctypes._legacy.calls import Blend, BlendedForm
from cudnn_ctypes._legacy.descriptors import MAX_RANK
from cudnn_ctypes._legacy.handle import Call, Launchable

MAX_SPAN = 2**30  # elements under one descriptor; kernels fail some way short of 2^31
MAX_STAGED = 2**26  # elements in one staged copy, where the task can be divided
LAUNCH_BOUND = 2**18  # below this many elements, a launch costs more than its kernel

# A way to divide a task: the axis on which each tensor is cut. Those not named stay whole.
Split: TypeAlias = Mapping[str, int]
TRANSFORM = BlendedForm("cudnnTransformTensor", ("source", "copy"))


class Plan(NamedTuple):
    launches: tuple[Launchable, ...]
    scratch: int  # bytes
    task: "Task"


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a call's tensors lie, by name, and what the call does to them."""

    views: Mapping[str, View]
    dtypes: Mapping[str, DType]
    outputs: tuple[str, ...]
    updated: tuple[str, ...] = ()  # the outputs whose old contents count
    in_place: Mapping[str, str] = field(default_factory=dict)  # each input that is an output


@dataclass(frozen=True, kw_only=True)
class Task(Placement, ABC):
    """One way to compute the outputs."""

    last_resort: bool = False  # `bind` takes it only if no other way works
    snapshots: Mapping[str, View] = field(default_factory=dict)  # set by `plan`

    @abstractmethod
    def calls(self) -> Iterable["Call | Task"]:
        """The calls, once the task is small enough and its views are staged. Tasks may nest."""

    def staging(self) -> Mapping[str, Ints]:
        """The tensors for which a packed copy must stand in, each with the order of its axes."""
        return {}

    def wanted_snapshots(self) -> Sequence[str]:
        """The outputs of which `calls` needs a copy from before it writes them."""
        return ()

    def temporaries(self) -> Sequence[str]:
        """The outputs for which `calls` finds room of the same size in `snapshots`, unfilled."""
        return ()

    def trial(self, verdict: View) -> "Task | None":
        """A task that fills the same tensors, runs this one, and checks the result.

        It sets two 64-bit integers: the first when it has run, the second if it found an error.
        """
        return None

    def flat_call(self) -> Call | None:
        """One call that does this task's work on flat arrays, whatever their length."""
        return None

    def splits(self) -> Iterable[Split]:
        """The ways in which the task falls into independent parts."""
        return ()

    def room(self, size: int) -> int:
        """The elements to set aside for a staged copy."""
        return -(-size // 256) * 256

    def kept(self, output: View) -> View:
        """The part of an output that this task is there to compute."""
        return output

    def is_too_large(self) -> bool:
        staged, copied = self.staging(), (*self.wanted_snapshots(), *self.temporaries())
        return any(
            (view.size > MAX_STAGED and (name in staged or name in copied))
            or (view.span > MAX_SPAN and name not in staged)
            for name, view in self.views.items()
        )

    def parts(self) -> Sequence["Task"]:
        """Smaller tasks that add up to this one, or none if it can run whole."""
        if not self.is_too_large():
            return ()
        splits = [split for split in self.splits() if self.length(split) > 1]
        return self.divided(max(splits, key=self.reach)) if splits else ()

    def along(self, axis: int) -> Split:
        """The split that cuts every tensor on the same axis."""
        return dict.fromkeys(self.views, axis)

    def length(self, split: Split) -> int:
        return min(self.views[name].shape[axis] for name, axis in split.items())

    def reach(self, split: Split) -> int:
        views = ((self.views[name], axis) for name, axis in split.items())
        return max((view.shape[axis] - 1) * abs(view.strides[axis]) for view, axis in views)

    def divided(self, split: Split, at: int | None = None) -> Sequence[Self]:
        """Cut in two; by default at a power of two, which keeps alignment."""
        length, parts = self.length(split), []
        at = at or power_of_two_within(length - 1)
        for start, stop in (0, at), (at, length):
            cut = {name: self.views[name].cut(axis, start, stop) for name, axis in split.items()}
            parts.append(replace(self, views={**self.views, **cut}))
        return parts

    def legacy_tensors(self, views: Mapping[str, View]) -> Tensors:
        """Views of the task's tensors, with the axes and strides that the legacy calls prefer."""
        return {
            name: Tensor(View(*_for_legacy(shape, strides), offset, buffer), self.dtypes[name])
            for name, (shape, strides, offset, buffer) in views.items()
        }


def power_of_two_within(number: int) -> int:
    return 1 << (number.bit_length() - 1)


@functools.lru_cache(64)  # a call's tensors are often alike
def _for_legacy(shape: Ints, strides: Ints) -> tuple[Ints, Ints]:
    missing = (1,) * (4 - len(shape))
    return View(missing + shape, missing + strides).tidied()[:2]


def flattened(views: Mapping[str, View]) -> dict[str, View]:
    """Views of one shape with the fewest axes, in the memory order of the last."""
    return dict(zip(views, simplified(list(views.values())), strict=True))


def plan(task: Task, start: int = 0) -> Plan:
    """Divide and stage a task. Its parts run in turn, and share the scratch space from `start`."""
    if not any(task.views[name].size for name in task.outputs):
        return Plan((), 0, task)
    if parts := task.parts():
        plans = [plan(part, start) for part in parts]
        launches = tuple(launch for part in plans for launch in part.launches)
        return Plan(launches, max(part.scratch for part in plans), task)
    top = start

    def set_aside(name: str, order: Ints) -> View:
        nonlocal top
        view, itemsize = task.views[name], task.dtypes[name].itemsize
        first, top = top, top + task.room(view.size) * itemsize
        return View.packed(view.shape, order)._replace(offset=first // itemsize, buffer=SCRATCH)

    staged = {name: set_aside(name, order) for name, order in task.staging().items()}
    views = {**task.views, **staged}
    snapshots = {name: set_aside(name, views[name].order) for name in task.wanted_snapshots()}
    before: list[Launchable] = []
    after: list[Launchable] = []
    for name, copy in staged.items():
        view, dtype = task.views[name], task.dtypes[name]
        if name in task.outputs:
            view, copy = task.kept(view), task.kept(copy)
            after += _copy(copy, view, dtype)
        # Blending in the staged copy rounds once, where blending on the way back would not.
        if name not in task.outputs or name in task.updated:
            before += _copy(view, copy, dtype)
    for name, copy in snapshots.items():
        before += _copy(task.views[name], copy, task.dtypes[name])
    snapshots |= {name: set_aside(name, views[name].order) for name in task.temporaries()}
    ready = replace(task, views=views, snapshots=snapshots) if top > start else task
    steps = [
        plan(call, top) if isinstance(call, Task) else Plan((call.build(),), top, task)
        for call in ready.calls()
    ]
    launches = tuple(launch for step in steps for launch in step.launches)
    return Plan((*before, *launches, *after), max([top, *(step.scratch for step in steps)]), task)


def _copy(source: View, copy: View, dtype: DType) -> list[Launchable]:
    for axis, n in enumerate(source.shape):
        if n > 1 and source.strides[axis] == 0:
            # cuDNN refuses a stride of 0, so copy one slice and then double it.
            launches, done = _copy(source.cut(axis, 0, 1), copy.cut(axis, 0, 1), dtype), 1
            while done < n:
                more = min(done, n - done)
                launches += _copy(copy.cut(axis, 0, more), copy.cut(axis, done, done + more), dtype)
                done += more
            return launches
        if copy.strides[axis] < 0:
            source, copy = source.flipped(axis), copy.flipped(axis)
    views = flattened({"source": source, "copy": copy})
    task = _Copy(views=views, dtypes=dict.fromkeys(views, dtype), outputs=("copy",))
    return list(plan(task).launches)


@dataclass(frozen=True, kw_only=True)
class _Copy(Task):
    def splits(self) -> Iterable[Split]:
        return map(self.along, range(len(self.views["copy"].shape)))

    def parts(self) -> Sequence[Task]:
        views = flattened(self.views)
        if len(shape := views["copy"].shape) > MAX_RANK:
            return replace(self, views=views).divided(self.along(shape.index(min(shape))))
        return super().parts()

    def calls(self) -> Iterable[Call]:
        yield TRANSFORM.call((), self.legacy_tensors(flattened(self.views)), Blend())
