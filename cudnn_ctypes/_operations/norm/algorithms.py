"""Batch norm's legacy calls, as PyTorch makes them, with no regard for the hazards."""

import math

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import choice
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._legacy.calls import (
    Argument,
    LegacyCall,
    Scalar,
    Workspace,
    described,
    workspace_for,
)
from cudnn_ctypes._legacy.descriptors import tensor_recipe
from cudnn_ctypes._legacy.handle import BaseHandle
from cudnn_ctypes._operations.norm.calls import DATA, RUNNING, STATISTICS, Problem

ALGORITHMS = {
    "spatial": raw.CUDNN_BATCHNORM_SPATIAL,
    "spatial_persistent": raw.CUDNN_BATCHNORM_SPATIAL_PERSISTENT,
    "per_activation": raw.CUDNN_BATCHNORM_PER_ACTIVATION,
}
_RESERVE_ALIGNMENT = 256  # bytes


def legacy_call(
    problem: Problem, algorithm: str, handle: BaseHandle | None, accumulates: bool = False
) -> LegacyCall:
    """A gradient that `accumulates` adds to dscale and dbias."""
    code = choice("algorithm", algorithm, ALGORITHMS)
    tensors = problem.tidied(prefers_channels_last=algorithm == "spatial_persistent")
    (view, dtype), scale = tensors["x"], tensors["scale"]
    if problem.mode != "batch":
        raise UnsupportedError(f"the legacy calls have no {problem.mode} norm")
    if algorithm == "per_activation" and math.prod(view.shape[2:]) > 1:
        raise UnsupportedError("per_activation is a batch norm only of images with one pixel")
    data = {name: described(tensors[name]) for name in DATA if name in tensors}
    recipes = {name: recipe for name, (recipe, _) in data.items()}
    channels = tensor_recipe(*View.packed(scale.view.shape)[:2], scale.dtype)
    blend = Scalar(1.0, dtype), Scalar(0.0, dtype)
    running = [tensors.get(name) for name in RUNNING]
    arguments: tuple[Argument, ...]
    if not (problem.training or problem.is_gradient):
        arguments = code, *blend, *data["x"], *data["y"], channels, scale, tensors["bias"]
        arguments += *running, problem.epsilon
        return LegacyCall("cudnnBatchNormalizationForwardInference", arguments)
    settings, unused = (code, raw.CUDNN_BATCHNORM_OPS_BN), (None, None)
    if problem.is_gradient:
        function, (x, dy, dx) = "BackwardEx", (recipes[name] for name in ("x", "dy", "dx"))
        asked = [x, x, dy, None, dx, channels, None]
        arguments = *blend, Scalar(1.0, dtype), Scalar(float(accumulates), dtype)
        arguments += *data["x"], *unused, *data["dy"], *unused, *data["dx"]
        arguments += channels, scale, None, tensors["dscale"], tensors["dbias"]
    else:
        function = "ForwardTrainingEx"
        asked = [recipes["x"], recipes["x"], recipes["y"], channels, None]
        arguments = *blend, *data["x"], *unused, *data["y"], channels, scale, tensors["bias"]
        arguments += problem.momentum, *running
    workspace = _workspace(f"{function}Workspace", handle, *settings, *asked)
    reserve = _workspace("TrainingExReserveSpace", handle, *settings, None, recipes["x"])
    start = -(-workspace.size // _RESERVE_ALIGNMENT) * _RESERVE_ALIGNMENT
    arguments += problem.epsilon, *(tensors[name] for name in STATISTICS), None
    arguments += workspace, reserve._replace(start=start if reserve.size else 0)
    return LegacyCall(f"cudnnBatchNormalization{function}", (*settings, *arguments))


def _workspace(what: str, handle: BaseHandle | None, *arguments: Argument) -> Workspace:
    return workspace_for(LegacyCall(f"cudnnGetBatchNormalization{what}Size", arguments), handle)
