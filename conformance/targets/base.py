"""What the suite needs of a target."""

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.engines import Configuration
from conformance.judging.arena import Arena
from conformance.targets import names, scope
from cudnn_ctypes._internal.calls import Launchable

_SOUND_STATUSES = (0, 3, 201)  # success, no cuInit, and no context


class Candidate(NamedTuple):
    """A configuration that has accepted a case."""

    configuration: Configuration
    launchable: Launchable


class Sighting(NamedTuple):
    """How one run's memory differed from what was expected."""

    strays: int  # places outside the outputs
    error: float  # the worst, absolute; infinite for a NaN, and for a failed launch
    digest: int  # of the outputs that differed


class Target(ABC):
    name: str
    has_host_side = False  # whether the host/ cases apply
    uses_gpu = False  # as far as the suite knows
    works_on_a_copy = False  # of the arena, which the suite makes on the GPU

    @abstractmethod
    def run(self, case: Case, arena: Arena, outputs_only: bool) -> None:
        """Compute the case within `arena`, or raise NotImplementedError to decline it.

        With `outputs_only`, the target poisons the outputs itself, and only those will be read.
        """

    def describe(self) -> dict[str, Any]:
        """What a results file should record of this target."""
        return {}


class EngineTarget(Target):
    """A target that has many ways to compute some cases. `run` takes the case's `configuration`."""

    @abstractmethod
    def candidates(self, case: Case) -> list[Candidate]:
        """The configurations that a case stands for, or raise NotImplementedError."""

    @abstractmethod
    def screen(
        self, arena: Arena, expect: Callable[[], None], candidates: Sequence[Candidate]
    ) -> list[list[Sighting] | None]:
        """Run each candidate on `arena`, and compare with what `expect` then leaves in it.

        A candidate that could not be compared has no sightings, and one that declined has None.
        """

    @abstractmethod
    def microseconds(self, case: Case, arena: Arena) -> list[float]:
        """The GPU's time for one call, in each of a few rounds."""


def call(
    module: Any,
    case: Case,
    arrays: Arrays,
    convert: Any = lambda array: array,
    *,
    may_lack_keywords: bool = False,
    **extra: Any,
) -> None:
    """Call the one of a module's functions that a case is for."""
    name = case.operation.function(case.direction)
    if not hasattr(module, name):
        hint = names.hints(module).get(name)
        raise NotImplementedError(f"the target has no function {name}" + f": {hint}" * bool(hint))
    arrays, positional, keywords = case.operation.arguments(case, arrays)
    if may_lack_keywords:
        keywords = scope.keywords_for(getattr(module, name), case, keywords)
    inputs = {key: convert(array) for key, array in arrays.items()}
    keywords = {key: convert(v) if isinstance(v, np.ndarray) else v for key, v in keywords.items()}
    positional = tuple(convert(v) if isinstance(v, np.ndarray) else v for v in positional)
    outputs = tuple(inputs.pop(key) for key in case.outputs if key not in keywords)
    out = outputs if len(outputs) > 1 else outputs[0]
    getattr(module, name)(*inputs.values(), *positional, **keywords, out=out, **extra)


class ModuleTarget(Target):
    """A module with any of the operations' functions, which take NumPy arrays."""

    def __init__(self, name: str, module: ModuleType | Any) -> None:
        self.name, self._module, self._scope = name, module, scope.Scope(module)

    def run(self, case: Case, arena: Arena, outputs_only: bool) -> None:
        self._scope.decline_if_outside(case)
        for name in arena.written if outputs_only else ():
            arena.poison(name)
        self._compute(case, arena)

    def _compute(self, case: Case, arena: Arena) -> None:
        call(self._module, case, arena.arrays, may_lack_keywords=True)

    def describe(self) -> dict[str, Any]:
        facts = getattr(self._module, "ENVIRONMENT", {})
        if hints := names.hints(self._module):
            facts = {**facts, "hint": " ".join(hints.values())}
        return {str(name): str(value) for name, value in facts.items()}


class StrayWriteError(Exception):
    """The call wrote outside some memory of its own, which is not in the arena."""


class ArenaMemoryError(MemoryError):
    """The suite found no room for its copy of an arena, so the target was not called."""


class ContextLostError(BaseException):
    """A sticky CUDA error: nothing more can run on the GPU in this process."""


def stop_if_context_is_lost(error: BaseException) -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return
    if (status := driver.cuCtxSynchronize()) not in _SOUND_STATUSES:
        raise ContextLostError(f"sticky CUDA error {status}: {error}")
