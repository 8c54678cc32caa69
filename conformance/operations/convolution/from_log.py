"""The case of a logged convolution, whether graph or legacy."""

from typing import Any

from conformance.audit.fields import Field, NoCaseError
from conformance.audit.logged import (
    USUAL_LAYOUTS,
    LoggedCall,
    LoggedTensor,
    Reading,
    blend_in,
    is_virtual,
    laid_out,
    tensors_of,
    with_strides,
)
from conformance.cases.case import Case
from conformance.cases.engines import LEGACY
from conformance.cases.layouts import PACKED, own_layouts
from conformance.operations import OPERATIONS
from conformance.operations.convolution import geometry, with_cudnn
from conformance.operations.convolution.geometry import BACKWARD_DATA, BACKWARD_FILTER, FORWARD
from cudnn_ctypes._internal.calls import convolution, convolution_algorithms

_FUSED = "cudnnConvolutionBiasActivationForward"
_FUNCTIONS = {
    "cudnnConvolutionForward": FORWARD,
    "cudnnConvolutionBackwardData": BACKWARD_DATA,
    "cudnnConvolutionBackwardFilter": BACKWARD_FILTER,
    _FUSED: FORWARD,
}
_KINDS = {f"CONVOLUTION_{direction.upper()}": direction for direction in geometry.DIRECTIONS}
_LAYOUTS = {"in": USUAL_LAYOUTS, "out": USUAL_LAYOUTS, "w": PACKED}

Parts = dict[str, LoggedTensor]  # x, w, y, and perhaps bias and z


def read(call: LoggedCall) -> Reading | None:
    if call.function in _FUNCTIONS:
        return Reading(_of_legacy_call(call, _FUNCTIONS[call.function]))
    if call.kinds and call.kinds[0] in _KINDS:
        return Reading(_of_graph(call, _KINDS[call.kinds[0]]))
    return None


def _of_legacy_call(call: LoggedCall, direction: str) -> Case:
    fields, settings = call.fields, call.fields["convDesc"]
    parts = {part: call.argument(port) for part, port in convolution.PORTS[direction].items()}
    names = {int(code): name for name, code in convolution_algorithms.algorithms(direction).items()}
    algorithm = names[int(fields["algo"].text.partition("(")[2].strip(")"))]
    math, is_float32 = settings.word("mathType", ""), parts["x"].dtype == "float32"
    if is_float32 and math.endswith("allow_conversion"):
        raise NoCaseError("it lets cuDNN convert float32 to float16")
    options: dict[str, Any] = {"engine": LEGACY + algorithm, "padding": settings.ints("padA")}
    options["tf32"] = is_float32 and math != "fma_math"
    if call.function != _FUSED:
        return _case(direction, parts, settings, "dataType", options | blend_in(fields))
    activation = fields["activationDesc"].word("mode", "ACTIVATION_")
    options |= {"alpha": fields.number("alpha1"), "bias": True}
    options["activation"] = None if activation == "identity" else activation
    parts["bias"] = call.argument("bias", "bias")
    if factor := fields.number("alpha2"):
        parts["z"], options["residual"] = call.argument("z"), factor
    return _case(direction, parts, settings, "dataType", options)


def _of_graph(call: LoggedCall, direction: str) -> Case:
    first, *ending = call.nodes
    ports = {part: first[f"{port}Desc"] for part, port in convolution.PORTS[direction].items()}
    settings, options = first["convDesc"], dict[str, Any](blend_in(first))
    options |= {"padding": settings.ints("lowerPadA"), "padding_after": settings.ints("upperPadA")}
    for node in ending:
        _fuse(node, ports, options)
    if any(map(is_virtual, ports.values())):
        raise NoCaseError("it is fused with more than a residual, a bias and a ReLU")
    parts = {part: call.operand(descriptor) for part, descriptor in ports.items()}
    options["tf32"] = parts["x"].dtype == "float32" and call.has_note("TENSOR_CORE")
    return _case(direction, parts, settings, "computeType", options)


def _fuse(node: Field, ports: dict[str, Field], options: dict[str, Any]) -> None:
    """Take in the next of `relu(y + residual * z + bias)`."""
    settings, sums = node.get("pwDesc"), ports["y"]
    mode = settings.word("mode", "POINTWISE_") if settings else ""
    is_next = node.get("xDesc") == sums and is_virtual(sums) and "activation" not in options
    is_next = is_next and bool(settings) and node.number("alpha1") == 1
    if is_next and mode == "add" and "bias" not in ports:
        added = node["bDesc"]
        is_bias = [n for axis, n in enumerate(added.ints("dimA")) if axis != 1 and n > 1] == []
        # With one pixel in all, z and a bias look alike, and z comes first.
        if is_bias and node.number("alpha2") == 1:
            ports["bias"], options["bias"] = added, True
        elif "z" not in ports:
            ports["z"], options["residual"] = added, node.number("alpha2")
        else:
            is_next = False
    elif is_next and settings and mode == "relu_fwd" and _is_plain_relu(settings):
        options["activation"] = "relu"
    else:
        is_next = False
    if not is_next:
        raise NoCaseError("it is fused with more than a residual, a bias and a ReLU")
    ports["y"] = node["yDesc"]


def _is_plain_relu(settings: Field) -> bool:
    low, slope = map(settings.number, ("ReluLowerClip", "ReluLowerClipSlope"))
    return low == slope == 0 and settings.number("ReluUpperClip") > 1e38


def _case(
    direction: str, parts: Parts, settings: Field, sum_type: str, options: dict[str, Any]
) -> Case:
    x, w = parts["x"], parts["w"]
    if settings.word("mode", "") != "cross_correlation":
        raise NoCaseError("it flips its filters")
    options |= {"stride": settings.ints("strideA"), "dilation": settings.ints("dilationA")}
    options |= {"filters": w.shape[0], "window": w.shape[2:], "groups": x.shape[1] // w.shape[1]}
    case = Case(OPERATIONS["convolution"], "plain", direction, x.dtype, x.shape, options)
    added_in = settings[sum_type].text.partition(" ")[0]
    if added_in != convolution.sum_type(case.format.dtype).name:
        raise NoCaseError(f"it adds {x.dtype} in {added_in}")
    names = {part: name for name, part in geometry.PARTS[direction].items()}
    tensors = {names.get(part, part): tensor for part, tensor in parts.items()}
    return _with_unit_axes(laid_out(case, tensors, _LAYOUTS), tensors)


def _with_unit_axes(case: Case, logged: Parts) -> Case:
    """cuDNN tells a layout by the strides of axes of length 1 too, so those must be the logged."""
    submitted = with_cudnn.problem_of(case, tensors_of(case)).tensors
    own = own_layouts(case["strides"])
    unlike = {
        name: logged[name].view
        for name, part in geometry.PARTS[case.direction].items()
        if name not in own and submitted[part].view.strides != logged[name].view.strides
    }
    return with_strides(case, unlike)
