"""What the suite needs of a target."""

import ctypes
import os
from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any

from conformance.arena import Arena
from conformance.case import Arrays, Case

_SOUND_STATUSES = (0, 3, 201)  # success, no cuInit, and no context


class Target(ABC):
    name: str
    has_host_side = False  # whether the host/ cases apply

    @abstractmethod
    def run(self, case: Case, arena: Arena, outputs_only: bool) -> None:
        """Compute the case within `arena`, or raise NotImplementedError to decline it.

        With `outputs_only`, the target poisons the output itself, and only that will be read.
        """

    def describe(self) -> dict[str, Any]:
        """What a results file should record of this target."""
        return {}


def call(module: Any, case: Case, arrays: Arrays, convert: Any = None, **extra: Any) -> None:
    """Call the one of a module's array functions that a case is for."""
    name = case.operation.name + ("_backward" if case.backward else "")
    if not hasattr(module, name):
        raise NotImplementedError(f"the target has no function {name}")
    arrays, positional, keywords = case.operation.arguments(case, arrays)
    *inputs, out = map(convert, arrays.values()) if convert else arrays.values()
    blend = {"alpha": case["alpha"], "beta": case["beta"], "out": out}
    getattr(module, name)(*inputs, *positional, **keywords, **blend, **extra)


class ModuleTarget(Target):
    """A module with any of the six array functions, which take NumPy arrays."""

    def __init__(self, name: str, module: ModuleType | Any) -> None:
        self.name, self._module = name, module

    def run(self, case: Case, arena: Arena, outputs_only: bool) -> None:
        if outputs_only:
            arena.memory[arena.start("out") :] = case.number.poison
        call(self._module, case, arena.arrays)

    def describe(self) -> dict[str, Any]:
        facts = getattr(self._module, "ENVIRONMENT", {})
        return {str(name): str(value) for name, value in facts.items()}


class ContextLostError(BaseException):
    """A sticky CUDA error: nothing more can run on the GPU in this process."""


def stop_if_context_is_lost(error: BaseException) -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return
    if (status := driver.cuCtxSynchronize()) not in _SOUND_STATUSES:
        raise ContextLostError(f"sticky CUDA error {status}: {error}")
