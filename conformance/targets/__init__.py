"""What the suite can test."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from conformance.errors import UsageError
from conformance.operations import OPERATIONS
from conformance.targets import names
from conformance.targets.arrays import ArrayTarget, library_named
from conformance.targets.base import ModuleTarget, Target

CUDNN_TARGETS = ("cudnn", "cudnn-graph", "cudnn-arrays", "cudnn-bind")
GPU_TARGETS = (*CUDNN_TARGETS, "torch-cuda")
OWN_MODULES = ("numpy", "torch-cpu", "torch-cuda")
_ARRAYS_LINE = re.compile(r"""^ARRAYS *= *["'](\w+)["']""", re.MULTILINE)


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
    return of_module(_imported(name))


def _imported(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no target or module named {name!r}") from None
        # A module may compile kernels as it is imported. With no GPU, that is not its fault.
        if declared := _ARRAYS_LINE.search(_source_of(name)):
            library_named(declared[1])
        raise


def _source_of(name: str) -> str:
    """The text of a module that cannot be imported, where that can be had."""
    try:
        spec: Any = importlib.util.find_spec(name)
        return spec.loader.get_source(name) or ""
    except Exception:  # its package is what fails, or it is not text
        return ""


def of_module(module: ModuleType) -> Target:
    name = module.__name__
    if not any(hasattr(module, function) for function in names.FUNCTIONS):
        lack = f"{name} defines none of {', '.join(names.FUNCTIONS)}"
        raise NotImplementedError(": ".join([lack, *names.hints(module).values()]))
    if library := library_named(getattr(module, "ARRAYS", "numpy")):
        return ArrayTarget(name, module, library)
    return ModuleTarget(name, module)
