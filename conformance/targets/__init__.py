"""What the suite can test."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from conformance.errors import UsageError
from conformance.targets.base import ModuleTarget, Target

CUDNN_TARGETS = ("cudnn", "cudnn-graph", "cudnn-arrays", "cudnn-bind")
GPU_TARGETS = (*CUDNN_TARGETS, "torch-cuda")
OWN_MODULES = ("numpy", "torch-cpu", "torch-cuda")
_FUNCTIONS = [
    f"{name}{end}" for name in ("activation", "pool", "softmax") for end in ("", "_backward")
]


def load(name: str) -> Target:
    """Return a target by the name that `--target` takes."""
    if name in CUDNN_TARGETS:
        from conformance.targets import cudnn

        return cudnn.LegacyTarget() if name == "cudnn" else cudnn.ArrayTarget(name)
    if name in OWN_MODULES:
        return ModuleTarget(name, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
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
    if not any(hasattr(module, function) for function in _FUNCTIONS):
        raise NotImplementedError(f"{name} defines none of {', '.join(_FUNCTIONS)}")
    return ModuleTarget(name, module)
