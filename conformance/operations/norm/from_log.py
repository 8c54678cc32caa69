"""The case of a logged normalization: a graph of one node, or a legacy batch norm."""

from typing import Any

from conformance.audit.fields import Field, NoCaseError
from conformance.audit.logged import USUAL_LAYOUTS, LoggedCall, LoggedTensor, Reading, laid_out
from conformance.cases.case import Case
from conformance.cases.engines import LEGACY
from conformance.operations import OPERATIONS
from conformance.operations.norm.geometry import BY_CHANNEL, DATA, RUNNING
from cudnn_ctypes._internal.calls import norm

_LEGACY = "cudnnBatchNormalization"
_ARGUMENTS = {
    "scale": ("bnScaleData",),
    "bias": ("bnBiasData",),
    "dscale": ("dBnScaleData",),
    "dbias": ("dBnBiasData",),
    "mean": ("saveMean", "savedMean"),
    "inverse_std": ("saveInvVariance", "savedInvVariance"),
    "running_mean": ("resultRunningMeanData", "estimatedMean"),
    "running_var": ("resultRunningVarianceData", "estimatedInvVariance"),
}
_PORTS = {
    **{name: f"{name}Desc" for name in (*DATA, "scale", "bias", "mean")},
    "dscale": "dScaleDesc",
    "dbias": "dBiasDesc",
    "inverse_std": "invVarianceDesc",
    "running_mean": "inRunMeanDesc",
    "running_var": "inRunVarDesc",
}
_LAYOUTS = dict.fromkeys(("in", "out"), USUAL_LAYOUTS)


def read(call: LoggedCall) -> Reading | None:
    if call.function.startswith(_LEGACY):
        return _of_legacy_call(call)
    return _of_graph(call) if call.kinds in (["NORM_FORWARD"], ["NORM_BACKWARD"]) else None


def _of_legacy_call(call: LoggedCall) -> Reading:
    fields, is_gradient = call.fields, "Backward" in call.function
    if fields.get("bnOps") and fields.word("bnOps", "BATCHNORM_OPS_") != "bn":
        raise NoCaseError("it is fused with an activation")
    factors = [item for item in fields.children if item.name.startswith(("alpha", "beta"))]
    if any(float(item.text) != item.name.startswith("alpha") for item in factors):
        raise NoCaseError("it blends its results")
    data = ("x", "dy", "dx") if is_gradient else ("x", "y")
    tensors = {name: call.argument(name) for name in data}
    small = "dBnScaleBias" if is_gradient else "bnScaleBiasMeanVar"
    for name, arguments in _ARGUMENTS.items():
        if (given := fields.get(*arguments)) and not (is_gradient and name == "bias"):
            tensors[name] = call.argument(small, given.name)
    options: dict[str, Any] = {"engine": LEGACY + fields.word("mode", "BATCHNORM_")}
    options |= {"epsilon": fields.number("epsilon"), "inference": "Inference" in call.function}
    if "running_mean" in tensors and not options["inference"]:
        options |= {"running": True, "momentum": fields.number("exponentialAverageFactor")}
    is_as_run = options["inference"] or (call.function.endswith("Ex") and "mean" in tensors)
    assumed = () if is_as_run else ("it computes as the Ex call does, with saved statistics",)
    return Reading(_case("batch", tensors, options), assumed)


def _of_graph(call: LoggedCall) -> Reading:
    (node,), modes = call.nodes, {int(code): name for name, code in norm.MODES.items()}
    if not (mode := modes.get(int(node.number("mode")))):
        raise NoCaseError("it is no batch, instance, layer or rms norm")
    tensors = {name: call.operand(node[port]) for name, port in _PORTS.items() if node.get(port)}
    is_gradient, x, scale = "dy" in tensors, tensors["x"], tensors["scale"]
    options: dict[str, Any] = {"inference": not is_gradient and not node.number("fmode")}
    if mode not in BY_CHANNEL:
        leading = next((axis for axis, n in enumerate(scale.shape) if n > 1), len(x.shape) - 1)
        options |= {"axes": len(x.shape) - leading, "wide_scale": scale.dtype != x.dtype}
        options["no_bias"] = mode == "layer" and not is_gradient and "bias" not in tensors
    if options["inference"] and mode == "batch":
        tensors["running_mean"] = tensors.pop("mean")
    elif "running_mean" in tensors:
        options["running"] = True
    scalars = {"epsilon": node.get("epsilonDesc"), "momentum": node.get("expAvgFactor")}
    values = {name: _value(scalar) for name, scalar in scalars.items() if scalar}
    case = _case(mode, tensors, options | {n: v for n, v in values.items() if v is not None})
    written = {name for name in case.outputs if name not in RUNNING}
    if missing := written - tensors.keys():
        raise NoCaseError(f"it writes no {min(missing)}")
    return Reading(
        case, tuple(f"{name} is {case[name]}" for name in values if values[name] is None)
    )


def _value(scalar: Field) -> float | None:
    return scalar.number("value") if scalar.get("value") else None


def _case(mode: str, tensors: dict[str, LoggedTensor], options: dict[str, Any]) -> Case:
    x, direction = tensors["x"], "backward" if "dy" in tensors else "forward"
    case = Case(OPERATIONS["norm"], mode, direction, x.dtype, x.shape, options)
    return laid_out(case, tensors, _LAYOUTS)
