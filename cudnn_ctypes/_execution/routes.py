"""What is prepared for the one-shot calls that differ only in their addresses."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import ABSENT, Allocate, Layout, Operand
from cudnn_ctypes._device.operands import check_overlaps, chosen_stream
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.launch import Run, launcher
from cudnn_ctypes._execution.outputs import NewOutput, new_outputs
from cudnn_ctypes._execution.planning import Pairs, decoded, in_place_pairs, placed, plans
from cudnn_ctypes._graph.calls import CACHED_PLANS
from cudnn_ctypes._legacy.leases import thread_lease

MOST_RUNS = 16  # of one route

# Each pair of arrays whose ranges of addresses meet: their indices, and the distance between them.
Overlaps = tuple[int, ...]


@dataclass(slots=True)
class _Request:
    function: ArrayFunction[Any]
    options: Any
    types: Hashable
    stream: int | None
    new: dict[str, NewOutput]
    flat_runs: dict[Overlaps, Run]  # these serve packed arrays of any shape


@dataclass(slots=True)
class Route:
    request: _Request
    allocations: list[tuple[int, Allocate]]
    # Two arrays' indices, and the distances between which their ranges of addresses meet.
    neighbours: list[tuple[int, int, int, int]]
    hooks: list[tuple[Callable[[Sequence[Any]], object], int]]  # to announce a write to an output
    runs: dict[Overlaps, Run]
    length: int  # of arrays that are elementwise, packed and alike; otherwise 0
    itemsize: int
    repeats: int = 0  # the calls after its first that found no shortcut

    def add_run(self, overlaps: Overlaps, addresses: list[int], layouts: Sequence[Layout]) -> Run:
        """Check and plan the call, for arrays that overlap as these do."""
        request, function = self.request, self.request.function
        operands = self._operands(addresses, layouts)
        items, in_place = list(operands.values()), in_place_pairs(function, addresses)
        nowhere = tuple([item._replace(base=0, stream=0) for item in items])
        plan = _first_plan(function, request.options, request.types, nowhere, in_place)
        if overlaps:
            check_overlaps(operands, function.outputs, function.in_place)
        if flat_call := plan.task.flat_call() if self.length else None:
            plan = plan._replace(launches=(flat_call.build(),))
        stream = chosen_stream(items)[0] if request.stream is None else request.stream
        if len(self.runs) >= MOST_RUNS:
            self.runs.clear()
        self.runs[overlaps] = run = launcher(plan, items, stream, thread_lease(items[0].device))
        if flat_call:
            request.flat_runs[overlaps] = run
        return run

    def _operands(self, addresses: list[int], layouts: Sequence[Layout]) -> dict[str, Operand]:
        """The call's arrays in their order, with the outputs that were just allocated."""
        function = self.request.function
        operands = _given(function, addresses, layouts)
        for name, new in self.request.new.items():
            view = new.operand.view
            if self.length:  # the request may have been made for another shape
                model = operands[function.inputs[0]].view
                view = View.packed(model.shape, model.order)._replace(buffer=view.buffer)
            operands[name] = new.operand._replace(base=addresses[view.buffer], view=view)
        return {name: operands[name] for name in function.names}

    def for_view(self, view: View) -> "Route":
        """The route for packed arrays of another shape, which needs no new plan."""
        request, length = self.request, view.size
        size, new = length * self.itemsize, request.new.values()
        allocations = [(item.operand.view.buffer, item.allocate_as(view)) for item in new]
        neighbours = [(first, second, -size, size) for first, second, _, _ in self.neighbours]
        runs = request.flat_runs.copy()
        return Route(request, allocations, neighbours, self.hooks, runs, length, self.itemsize)


def new_route(
    function: ArrayFunction[Any],
    options: Any,
    types: Hashable,
    layouts: Sequence[Layout],
    stream: int | None,
    length: int,
) -> Route:
    misalignments = [misalignment for _, _, misalignment, *_ in layouts]  # in place of addresses
    given = _given(function, misalignments, layouts)
    new = new_outputs(function, options, given, stream)
    allocations = [(n.operand.view.buffer, n.allocate_as(n.operand.view)) for n in new.values()]
    outputs = [given[name] for name in function.outputs if name in given]
    hooks = [(item.library.on_write, item.view.buffer) for item in outputs if item.library.on_write]
    request = _Request(function, options, types, stream, new, {})
    itemsize = given[function.inputs[0]].dtype.itemsize
    return Route(request, allocations, _neighbours(outputs, given), hooks, {}, length, itemsize)


def _given(
    function: ArrayFunction[Any], addresses: Sequence[int], layouts: Sequence[Layout]
) -> dict[str, Operand]:
    return decoded(function, list(zip(addresses, layouts, strict=False)))


def _neighbours(
    outputs: Sequence[Operand], given: Mapping[str, Operand]
) -> list[tuple[int, int, int, int]]:
    reach = {
        item.view.buffer: [end - item.misalignment for end in item.extent]
        for item in (given.values() if outputs else ())
    }
    return [
        (index, other, low - reach[index][1], high - reach[index][0])
        for index in (output.view.buffer for output in outputs)
        for other, (low, high) in reach.items()
        if other < index
    ]


@functools.lru_cache(CACHED_PLANS)
def _first_plan(
    function: ArrayFunction[Any],
    options: Any,
    _types: Hashable,
    operands: tuple[Operand, ...],
    in_place: Pairs,
) -> tasks.Plan:
    placement = placed(
        function, options, dict(zip(function.names, operands, strict=True)), in_place
    )
    with cuda.device(operands[0].device).active():
        return next(plans(function.candidates(placement, options, bound=False)))


def shared_view(layouts: Sequence[Layout]) -> View | None:
    """The view that all of the arrays have, if it is packed and one descriptor can hold it."""
    shape, strides, _, dtype, *_, library = layouts[0]
    for other in layouts[1:]:
        if other is not ABSENT and (other[:2] != (shape, strides) or other[-1] is not library):
            return None
    view = View.packed(shape := tuple(shape))
    if library.byte_strides:
        strides = tuple([step / dtype.itemsize for step in strides])
    if strides and strides != view.strides:
        view = View.packed(shape, View(shape, strides).order)
        if view.steps != View(shape, strides).steps:
            return None
    return view if 0 < view.size <= tasks.MAX_SPAN else None
