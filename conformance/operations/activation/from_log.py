"""The case of a logged activation: a legacy call, or a graph of one pointwise node."""

from typing import Any

from conformance.audit.fields import Field, NoCaseError
from conformance.audit.logged import LoggedCall, Reading, blend_in, blended_case, nan_option
from conformance.cases.blended import OUT
from conformance.operations import OPERATIONS
from cudnn_ctypes._internal.calls import activation

_FUNCTIONS = {
    "cudnnActivationForward": {"x": "src", OUT: "dest"},
    "cudnnActivationBackward": {"dy": "dy", "x": "x", "y": "y", OUT: "dx"},
}
_PORTS = {"fwd": {"x": "xDesc", OUT: "yDesc"}, "bwd": {"dy": "dyDesc", "x": "xDesc", OUT: "dxDesc"}}
_NODES = ("sigmoid", "tanh", "relu", "softplus", "gelu", "gelu_tanh", "elu", "swish")
_SWISH = "swish's beta is {:g}"


def read(call: LoggedCall) -> Reading | None:
    if call.function in _FUNCTIONS:
        return _of_legacy_call(call)
    return _of_graph(call) if set(call.kinds) == {"POINTWISE"} else None


def _of_legacy_call(call: LoggedCall) -> Reading:
    settings, arguments = call.fields["activationDesc"], _FUNCTIONS[call.function]
    mode, coef = settings.word("mode", "ACTIVATION_"), settings.number("coef")
    if mode not in activation.LEGACY_MODES:
        raise NoCaseError(f"the legacy call has no {mode}")
    coef = coef or float(mode == "swish")
    options: dict[str, Any] = {"coef": (coef,) * len(activation.PARAMETERS[mode])}
    options |= {"nan": nan_option(settings, "reluNanOpt"), **blend_in(call.fields)}
    tensors = {name: call.argument(argument) for name, argument in arguments.items()}
    case = blended_case(OPERATIONS["activation"], mode, tensors, options)
    return Reading(case, (_SWISH.format(coef),) * (mode == "swish"))


def _of_graph(call: LoggedCall) -> Reading:
    node, *rest = call.nodes
    mode, _, way = node["pwDesc"].word("mode", "POINTWISE_").rpartition("_")
    mode = mode.replace("gelu_approx_tanh", "gelu_tanh")
    if mode not in _NODES or len(rest) > 1 or node.number("alpha1") != 1:
        raise NoCaseError("it is a formula other than one activation")
    ports = {name: node[port] for name, port in _PORTS[way].items()}
    options: dict[str, Any] = {"graph": True}
    for scaling in rest:
        is_product = scaling["pwDesc"].word("mode", "POINTWISE_") == "mul"
        if not (is_product and scaling["xDesc"] == ports[OUT] and scaling["bDesc"].get("value")):
            raise NoCaseError("it is a formula other than one activation")
        ports[OUT], options["alpha"] = scaling["yDesc"], scaling["bDesc"].number("value")
    mode, options["coef"] = _with_coefficients(mode, node["pwDesc"])
    tensors = {name: call.operand(descriptor) for name, descriptor in ports.items()}
    case = blended_case(OPERATIONS["activation"], mode, tensors, options)
    return Reading(case, (_SWISH.format(1),) * (mode == "swish"))


def _with_coefficients(mode: str, settings: Field) -> tuple[str, tuple[float, ...]]:
    given = {item.name: float(item.text) for item in settings.children if item.type == "double"}
    if given.get("ReluLowerClip") or given.get("ReluLowerClipSlope"):
        raise NoCaseError("it is a ReLU with a slope or a floor")
    if given.get("SoftplusBeta", 1) != 1:
        raise NoCaseError("it is a softplus with a beta")
    if mode == "relu" and given["ReluUpperClip"] < 1e38:
        return "clipped_relu", (given["ReluUpperClip"],)
    return mode, (given["EluAlpha"],) if mode == "elu" else ()
