"""The cuDNN targets.

`cudnn` launches each operation's own call, with none of the wrapper's protections. The others go
through the array functions: `cudnn-arrays` as they are by default, `cudnn-graph` with
`engine="graph"`, and `cudnn-bind` through `bind`. Each operation's `with_cudnn` has the exceptions.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cudnn_ctypes as cudnn
from conformance.cases.case import Case
from conformance.judging.arena import Arena
from conformance.system.environment import describe_cudnn
from conformance.targets import screen, stopwatch
from conformance.targets.base import (
    Candidate,
    EngineTarget,
    Sighting,
    StrayWriteError,
    Target,
    call,
)
from conformance.targets.placement import Gpu, GpuArena, GuardedWorkspace, tensor_in
from cudnn_ctypes._internal.calls import Tensor, Tensors, capabilities, execute


class CudnnTarget(Target):
    uses_gpu = True
    works_on_a_copy = True

    def __init__(self, name: str) -> None:
        self.name = name
        self._handle = cudnn.Handle()
        self._gpu = Gpu()

    def describe(self) -> dict[str, Any]:
        return describe_cudnn(self._handle.device)

    def run(self, case: Case, arena: Arena, outputs_only: bool) -> None:
        with self._within_limits(case), self._gpu.placed(arena, outputs_only) as placed:
            self._compute(case, placed)

    @contextlib.contextmanager
    def _within_limits(self, case: Case) -> Iterator[None]:
        """Decline what this GPU or installation cannot do."""
        try:
            yield
        except cudnn.MachineLimitError as limit:
            raise NotImplementedError(str(limit)) from None
        except cudnn.StatusError as error:
            reason = capabilities.of_dtype(case.format.dtype, self._handle.device)
            if reason and re.search("NOT_SUPPORTED|ARCH_MISMATCH", error.status_name):
                raise NotImplementedError(reason) from error
            raise

    def _compute(self, case: Case, placed: GpuArena) -> None:
        if own_call := _part(case).call_for(case, self.name, _tensors(placed.host)):
            execute(own_call, self._handle, [placed.memory.address])
        else:
            module = _Bound() if self.name == "cudnn-bind" else cudnn
            extra: dict[str, Any] = {"engine": "graph"} if self.name == "cudnn-graph" else {}
            call(module, case, placed.host.arrays, placed.array, **extra)


class RawTarget(CudnnTarget, EngineTarget):
    """The target `cudnn`."""

    has_host_side = True

    def candidates(self, case: Case) -> list[Candidate]:
        tensors = _tensors(Arena(case, fill=False).allocate())
        with self._within_limits(case), self._gpu.active():
            found: list[Candidate] = _part(case).candidates(case, tensors, self._handle)
        return found

    def screen(
        self, arena: Arena, expect: Callable[[], None], candidates: Sequence[Candidate]
    ) -> list[list[Sighting] | None]:
        with self._gpu.active():
            return screen.screen(self._gpu, self._handle, arena, expect, candidates)

    def microseconds(self, case: Case, arena: Arena) -> list[float]:
        with self._gpu.active():
            if case.configuration:
                ((_, launchable),) = self.candidates(case)
            else:
                launchable = _part(case).call_for(case, self.name, _tensors(arena)).build()
            return stopwatch.microseconds(self._gpu, self._handle, arena, launchable)

    def _compute(self, case: Case, placed: GpuArena) -> None:
        if not case.configuration:
            return super()._compute(case, placed)
        if not (found := self.candidates(case)):  # a defect's control is another problem
            raise NotImplementedError("the engine does not take this case")
        ((_, launchable),) = found
        workspace = GuardedWorkspace(size := launchable.workspace, self._gpu.device)
        workspace.poison(size)
        addresses = [placed.memory.address, workspace.address, 0]
        status = launchable.prepare(self._handle).at(addresses)()
        if screen.is_declined(status):
            raise NotImplementedError("the engine declined at its launch")
        cudnn.raw.check(launchable.function, status)
        if count := workspace.strays(size):
            raise StrayWriteError(f"{count:,} guard bytes around a workspace of {size:,}")
        return None


def _part(case: Case) -> Any:
    if not (part := case.operation.part("with_cudnn")):
        raise NotImplementedError(f"{case.operation.name} has no cuDNN call")
    return part


def _tensors(arena: Arena) -> Tensors:
    return {name: tensor_in(arena, array) for name, array in arena.arrays.items()}


class _Bound:
    """The array functions, each bound and then run once."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(cudnn, name)
        return lambda *args, **kwargs: cudnn.bind(function, *args, **kwargs)()


def decline_negative_strides(tensors: Tensors) -> None:
    if not all(tensor.view.ascending for tensor in tensors.values()):
        raise NotImplementedError("cuDNN takes only positive strides")


def for_legacy_call(tensors: Tensors, axes: Sequence[int | None]) -> Tensors:
    """Give tensors the axes that a legacy call wants, and decline what cuDNN documents as a limit.

    Any other refusal by cuDNN is a failure.
    """
    decline_negative_strides(tensors)
    views = {name: tensor.view.select(axes) for name, tensor in tensors.items()}
    if any(view.span >= 2**31 for view in views.values()):
        raise NotImplementedError("cuDNN takes fewer than 2^31 elements")
    if len(axes) > 5 and not all(view.is_packed(range(len(axes))) for view in views.values()):
        raise NotImplementedError("beyond 5 axes, cuDNN takes only packed tensors")
    return {name: Tensor(view.tidied(), tensors[name].dtype) for name, view in views.items()}


def at_least_4d(case: Case, axes: Sequence[int | None]) -> list[int | None]:
    """Add axes of length 1. A packed tensor of three stays as it is, so that such are tried too."""
    is_packed = all(tensor.layout == "nchw" for tensor in case.tensors.values())
    return [*axes, *[None] * (0 if is_packed and axes == [0, 1, 2] else 4 - len(axes))]
