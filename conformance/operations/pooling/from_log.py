"""The case of a logged pooling: a legacy call, or a graph of one resample node."""

from typing import Any

from conformance.audit.fields import NoCaseError
from conformance.audit.logged import (
    LoggedCall,
    LoggedTensor,
    Reading,
    blend_in,
    blended_case,
    nan_option,
)
from conformance.cases.blended import OUT
from conformance.cases.case import Case
from conformance.operations import OPERATIONS
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import Windows, pooling

_FUNCTIONS = {
    "cudnnPoolingForward": {"x": "src", OUT: "dest"},
    "cudnnPoolingBackward": {"dy": "srcDiff", "x": "dest", "y": "src", OUT: "destDiff"},
}
_KINDS = {
    "RESAMPLE_FWD": {"x": "xDesc", OUT: "yDesc"},
    "RESAMPLE_BWD": {"dy": "dyDesc", OUT: "dxDesc"},
}


def read(call: LoggedCall) -> Reading | None:
    if call.function in _FUNCTIONS:
        return Reading(_of_legacy_call(call))
    return Reading(_of_graph(call)) if len(call.kinds) == 1 and call.kinds[0] in _KINDS else None


def _of_legacy_call(call: LoggedCall) -> Case:
    settings, arguments = call.fields["poolingDesc"], _FUNCTIONS[call.function]
    mode = settings.word("mode", "POOLING_").replace("_count", "")
    mode = {"max": "max_plain", "max_deterministic": "max"}.get(mode, mode)
    windows = Windows(*map(settings.ints, ("windowDimA", "strideA", "paddingA")))
    options = {"nan": nan_option(settings, "maxpoolingNanOpt"), **blend_in(call.fields)}
    return _case(mode, windows, {name: call.argument(a) for name, a in arguments.items()}, options)


def _of_graph(call: LoggedCall) -> Case:
    (node,), ports = call.nodes, _KINDS[call.kinds[0]]
    settings, modes = (
        node["resampleDesc"],
        {int(c): name for name, c in pooling.GRAPH_MODES.items()},
    )
    if not (mode := modes.get(int(settings.number("mode")))) or node.get("idxDesc"):
        raise NoCaseError("it interpolates, or has an index tensor")
    windows = Windows(*map(settings.ints, ("windowDimA", "strideA", "prePaddingA")))
    after, fill = settings.ints("postPaddingA"), settings.number("paddingMode")
    if any(windows.padding + after) and (fill == raw.CUDNN_NEG_INF_PAD) != (mode == "max"):
        raise NoCaseError("it pads with another value")
    if mode == "average_include_padding" and after != windows.padding:
        raise NoCaseError("it pads the ends of an axis differently")
    options = {"nan": nan_option(settings, "nanOpt"), "graph": True, **blend_in(node)}
    return _case(mode, windows, {n: call.operand(node[port]) for n, port in ports.items()}, options)


def _case(
    mode: str, windows: Windows, tensors: dict[str, LoggedTensor], options: dict[str, Any]
) -> Case:
    x, y = (tensors[OUT], tensors["dy"]) if "dy" in tensors else (tensors["x"], tensors[OUT])
    options |= windows._asdict() | {"ceil": y.shape != windows.output_shape(x.shape)}
    if "dy" in tensors or not mode.startswith("max"):
        options["nan"] = "propagate"  # it has a meaning only for a maximum
    return blended_case(OPERATIONS["pool"], mode, tensors, options, x.shape)
