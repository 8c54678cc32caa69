"""What the suite can test."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from conformance.errors import UsageError
from conformance.operations import OPERATIONS
from conformance.targets import names
from conformance.targets.base import ModuleTarget, Target

CUDNN_TARGETS = ("cudnn", "cudnn-graph", "cudnn-arrays", "cudnn-bind")
GPU_TARGETS = (*CUDNN_TARGETS, "torch-cuda")
OWN_MODULES = ("numpy", "torch-cpu", "torch-cuda")


def functions_of(part: str) -> dict[str, Callable[..., Any]]:
    """The functions that the operations define in one of their modules, by name."""
    return {
        name: getattr(module, name)
        for operation in OPERATIONS.values()
        if (module := operation.part(part))
        for name in map(operation.function, operation.directions)
        if hasattr(module, name)
    }


def load(name: str) -> Target:
    """Return a target by the name that `--target` takes."""
    if name in CUDNN_TARGETS:
        from conformance.targets.cudnn import CudnnTarget, RawTarget

        return RawTarget(name) if name == "cudnn" else CudnnTarget(name)
    if name == "numpy":
        return ModuleTarget(name, importlib.import_module("conformance.targets.numpy"))
    if name in OWN_MODULES:
        from conformance.targets import torch

        return torch.target(name)
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(
            f"--target takes {', '.join(CUDNN_TARGETS + OWN_MODULES)} or a module's name, "
            f"such as my_module for my_module.py, not {name!r}"
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"there is no target or module named {name!r}") from None
    return of_module(module)


def of_module(module: ModuleType) -> Target:
    name = module.__name__
    if not any(hasattr(module, function) for function in names.FUNCTIONS):
        lack = f"{name} defines none of {', '.join(names.FUNCTIONS)}"
        raise NotImplementedError(": ".join([lack, *names.hints(module).values()]))
    return ModuleTarget(name, module)
