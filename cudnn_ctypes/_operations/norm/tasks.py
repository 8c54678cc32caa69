"""A normalization on any views: they are staged to one packed layout, and their axes merged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.tensors import Tensor
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._execution.tasks import Split, Task
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._legacy.leases import thread_lease
from cudnn_ctypes._operations.norm.algorithms import legacy_call
from cudnn_ctypes._operations.norm.calls import (
    BY_CHANNEL,
    DATA,
    PARAMETERS,
    STATISTICS,
    Problem,
    graph_call,
)

MOST_IMAGES = 65535  # some legacy kernels give the images an axis of the grid


@dataclass(frozen=True, kw_only=True)
class Norm(Task):
    """A normalization, or with a dy its gradient."""

    mode: str
    epsilon: float
    momentum: float
    engine: int | Engine | str  # the nth that is offered, a user's, or a legacy algorithm
    unsaved: tuple[str, ...] = ()  # the statistics that live in scratch memory
    accumulates: bool = False  # into dscale and dbias

    @property
    def is_channels_last(self) -> bool:
        is_by_channel = self.mode in BY_CHANNEL
        return is_by_channel and (self.views["x"].is_channels_last or self.has_many_images)

    @property
    def has_many_images(self) -> bool:
        return self.mode == "batch" and self.views["x"].shape[0] > MOST_IMAGES

    def staging(self) -> Mapping[str, Ints]:
        """Kernels load whole vectors, even of the parameters, and die on misaligned ones."""
        orders = {
            name: axis_order(len(view.shape), name in DATA and self.is_channels_last)
            for name, view in self.views.items()
        }
        return {
            name: orders[name]
            for name, view in self.views.items()
            if not view.is_packed(orders[name]) or not Tensor(view, self.dtypes[name]).is_aligned
        }

    def temporaries(self) -> Sequence[str]:
        return self.unsaved

    def splits(self) -> Iterable[Split]:
        """By channels; or by images or rows, unless dscale sums over them."""
        shape, scale = self.views["x"].shape, self.views["scale"].shape
        batched = [name for name in self.views if name in DATA + STATISTICS]
        if self.mode in BY_CHANNEL:
            wide = batched if self.mode == "instance" else DATA
            yield {name: int(name in wide) for name in self.views}
        leading = {"batch": 0, "instance": 1}.get(self.mode, len(shape) - len(scale))
        if "dy" not in self.views:
            yield from (dict.fromkeys(batched, axis) for axis in range(leading))

    def calls(self) -> Iterator[Call | Task]:
        views = {**self.views, **self.snapshots}
        if "dy" in views and self.unsaved:
            yield from self._finding_statistics(views)
        elif isinstance(self.engine, str) and self.mode == "instance":
            yield from (self._one_image(views, image) for image in range(views["x"].shape[0]))
        elif isinstance(self.engine, str):
            handle = thread_lease(cuda.device().ordinal).handle
            yield legacy_call(self._problem(views), self.engine, handle, self.accumulates)
        elif self.dtypes["x"].itemsize == 8:
            raise UnsupportedError(f"the graph API has no float64 {self.mode} norm")
        elif "running_mean" in views and "inverse_std" not in views:
            raise UnsupportedError("the graph API has no batch norm from a running variance")
        elif isinstance(self.engine, Engine):
            yield graph_call(self._problem(views))._replace(engine=self.engine)
        else:
            yield graph_call(self._problem(views)).with_choice(self.engine)

    def _problem(self, views: Mapping[str, View]) -> Problem:
        """Packed tensors with the fewest axes: rows and columns, or images, channels and pixels."""
        x, width = views["x"], views["scale"].size
        shape: Ints = (x.size // width, width)
        if self.mode in BY_CHANNEL:
            images = 1 if self.has_many_images else x.shape[0]
            shape = (images, width, x.size // (images * width))
        strides = View.packed(shape, axis_order(len(shape), self.is_channels_last)).strides
        tensors = {
            name: Tensor(
                view._replace(shape=shape, strides=strides)
                if name in DATA
                else view.reshape((view.size,)),
                self.dtypes[name],
            )
            for name, view in views.items()
        }
        return Problem.of(self.mode, tensors, self.epsilon, self.momentum, "inverse_std" in views)

    def _nested(self, views: Mapping[str, View], **changes: Any) -> Self:
        return replace(self, views=views, snapshots={}, unsaved=(), **changes)

    def _finding_statistics(self, views: Mapping[str, View]) -> Iterator[Task]:
        """A forward pass whose y goes where dx is about to, and then the gradient."""
        roles = {"x": "x", "y": "dx", "scale": "scale", **{name: name for name in self.unsaved}}
        if self.mode in BY_CHANNEL:
            roles["bias"] = "scale"  # any values will do
        yield self._nested(
            {name: views[source] for name, source in roles.items()},
            dtypes={name: self.dtypes[source] for name, source in roles.items()},
            outputs=("y", *self.unsaved),
            engine=self.engine if isinstance(self.engine, str) else 0,
        )
        yield self._nested(views)

    def _one_image(self, views: Mapping[str, View], image: int) -> Task:
        """The instance norm of one image is its batch norm."""
        cut = {n: v if n in PARAMETERS else v.cut(0, image, image + 1) for n, v in views.items()}
        cut |= {name: cut[name].select([1]) for name in STATISTICS}
        summed = tuple(name for name in PARAMETERS if name in self.outputs and image)
        written = self.outputs if "dy" in views else ("y", *STATISTICS)
        return self._nested(
            cut, mode="batch", outputs=written, updated=summed, accumulates=bool(summed)
        )
