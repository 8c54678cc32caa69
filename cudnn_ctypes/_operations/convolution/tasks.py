"""A convolution on any views: they are staged to one packed layout, and divided by images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.tensors import Tensor
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._execution.blended import OUT, BlendedTask
from cudnn_ctypes._execution.tasks import TRANSFORM, Placement, Split, Task
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._legacy.leases import thread_lease
from cudnn_ctypes._operations.activation import functions as activation
from cudnn_ctypes._operations.convolution import choice, trial
from cudnn_ctypes._operations.convolution.calls import PARTS, Problem, bias_call, graph_call
from cudnn_ctypes._operations.convolution.geometry import Geometry

LEGACY = "legacy"


@dataclass(frozen=True, kw_only=True)
class Convolution(BlendedTask):
    """cuDNN blends before it adds a bias, so a task with a bias has no blend."""

    geometry: Geometry
    tf32: bool
    relu: bool = False
    has_bias_pass: bool = False  # many of the fastest engines take no bias
    # The nth that is fit; or a user's engine, "legacy", or "legacy_" and an algorithm.
    engine: int | Engine | str = 0

    def staging(self) -> Mapping[str, Ints]:
        """Most engines take only packed tensors, and some die on misaligned ones."""
        main = self.views.get("x") or self.views["dy"]
        order = axis_order(len(main.shape), main.is_channels_last or self.dtype.kind == "i")
        orders = {name: (0,) if name == "bias" else order for name in self.views}
        return {
            name: orders[name]
            for name, view in self.views.items()
            if not view.is_packed(orders[name]) or not Tensor(view, self.dtype).is_aligned
        }

    def splits(self) -> Iterable[Split]:
        """The filter's gradient is a sum over the images, which would round once for each part."""
        batched = [name for name, part in PARTS[self.direction].items() if part != "w"]
        return [dict.fromkeys(batched, 0)] if OUT in batched else []

    def problem(self) -> Problem:
        parts = PARTS[self.direction]
        tensors = {parts.get(n, n): Tensor(view, self.dtype) for n, view in self.views.items()}
        return Problem.of(self.direction, self.geometry, tensors, self.blend, self.relu)

    def cudnn_calls(self) -> Iterable[Call]:
        problem, engine = self.problem(), self.engine
        if isinstance(engine, Engine):
            return [graph_call(problem)._replace(engine=engine)]
        if isinstance(engine, str):
            handle = thread_lease(cuda.device().ordinal).handle
            algorithm = engine.partition("_")[2] if engine != LEGACY else None
            return [choice.safe_legacy_call(problem, algorithm, self.tf32, handle)]
        if self.has_bias_pass:
            return [choice.nth_graph_call(problem.unfused(), self.tf32, engine), bias_call(problem)]
        return [choice.nth_graph_call(problem, self.tf32, engine)]

    def trial(self, verdict: View) -> Task | None:
        if not isinstance(self.engine, int):
            return None
        return trial.Trial(**_placement(self), tried=self, problem=self.problem(), verdict=verdict)


@dataclass(frozen=True, kw_only=True)
class Activated(BlendedTask):
    """A convolution into scratch memory, and then an activation that blends it into the output."""

    convolution: Convolution
    mode: str | None

    def splits(self) -> Iterable[Split]:
        return self.convolution.splits()

    def staging(self) -> Mapping[str, Ints]:
        return {} if self.out.is_packed() else {OUT: self.out.order}

    def temporaries(self) -> Sequence[str]:
        return [OUT]

    def cudnn_calls(self) -> Iterable[Call | Task]:
        between = self.snapshots[OUT]
        yield replace(self.convolution, views={**self.views, OUT: between})
        if not self.mode:
            flat = (1, 1, 1, self.out.size)
            source, copy = (Tensor(view.reshape(flat), self.dtype) for view in (between, self.out))
            yield TRANSFORM.call((), {"source": source, "copy": copy}, self.blend)
            return
        views = {"x": between, OUT: self.out}
        dtypes = dict.fromkeys(views, self.dtype)
        placement = Placement(views=views, dtypes=dtypes, outputs=(OUT,), updated=self.updated)
        options = activation.Options(self.mode, None, "propagate", *self.blend, None)
        yield next(activation.FORWARD.candidates(placement, options, bound=False))

    def trial(self, verdict: View) -> Task | None:
        return self.convolution.trial(verdict)


def with_activation(task: Convolution, mode: str | None) -> Task:
    """The precompiled engines fuse a bias, with or without a ReLU, and nothing else."""
    has_bias, is_blended = "bias" in task.views, task.blend != Blend()
    if not (mode or has_bias):
        return task
    if has_bias and not is_blended and mode in (None, "relu"):
        return replace(task, relu=bool(mode))
    shared: dict[str, Any] = {"direction": task.direction, "blend": task.blend, "is_repaired": True}
    bare = replace(task, blend=Blend(), updated=())
    return Activated(**_placement(task), **shared, convolution=bare, mode=mode)


def _placement(task: Task) -> dict[str, Any]:
    return {field.name: getattr(task, field.name) for field in fields(Placement)}
