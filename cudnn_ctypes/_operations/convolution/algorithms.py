"""A convolution's legacy calls and their algorithms, with no regard for the hazards."""

import functools
from typing import NamedTuple

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DATA_TYPES, NAN_OPTIONS, DType, Ints, choice
from cudnn_ctypes._device.views import axis_order
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._legacy.calls import LegacyCall, Scalar, workspace_for
from cudnn_ctypes._legacy.descriptors import Recipe, Setter, tensor_recipe
from cudnn_ctypes._legacy.handle import BaseHandle
from cudnn_ctypes._operations.convolution.calls import PARTS, Problem, sum_type
from cudnn_ctypes._operations.convolution.geometry import Geometry


class _Form(NamedTuple):
    function: str
    read: str  # the inputs, in the order of the C arguments
    enum: str


_FORMS = {
    "forward": _Form("Forward", "xw", "cudnnConvolutionFwdAlgo_t"),
    "backward_data": _Form("BackwardData", "wy", "cudnnConvolutionBwdDataAlgo_t"),
    "backward_filter": _Form("BackwardFilter", "xy", "cudnnConvolutionBwdFilterAlgo_t"),
}
FORMATS = {"nchw": raw.CUDNN_TENSOR_NCHW, "nhwc": raw.CUDNN_TENSOR_NHWC}


@functools.cache
def algorithms(direction: str) -> dict[str, int]:
    """By the end of each one's C name, such as fft_tiling or algo_1."""
    members = getattr(raw, _FORMS[direction].enum)
    endings = {member.name.partition("_ALGO_")[2].lower(): member for member in members}
    return {"algo_" * name.isdigit() + name: m for name, m in endings.items() if name != "count"}


def uses_tensor_cores(dtype: DType, tf32: bool) -> bool:
    return tf32 or dtype.itemsize < 4


def notes(algorithm: str, tensor_cores: bool) -> frozenset[str]:
    """What cuDNN documents of an algorithm, in the words of an engine's numerical notes."""
    found = {word for word in ("FFT", "WINOGRAD") if word.lower() in algorithm}
    if algorithm in ("algo_0", "algo_3"):  # they add into the output, atomically
        found |= {"NONDETERMINISTIC", "REDUCED_PRECISION_REDUCTION"}
    return frozenset(found | {"TENSOR_CORE"} if tensor_cores else found)


def filter_recipe(shape: Ints, dtype: DType, layout: str) -> Recipe:
    arguments = DATA_TYPES[dtype], choice("layout", layout, FORMATS), len(shape), shape
    return Recipe("Filter", (Setter("cudnnSetFilterNdDescriptor", arguments),))


def convolution_recipe(geometry: Geometry, dtype: DType, tensor_cores: bool) -> Recipe:
    stride, before, after, dilation, groups = geometry
    if before != after:
        raise UnsupportedError("the legacy calls pad both ends of an axis alike")
    arguments = len(stride), before, stride, dilation, raw.CUDNN_CROSS_CORRELATION, sum_type(dtype)
    math = raw.CUDNN_TENSOR_OP_MATH if dtype.itemsize < 4 else raw.CUDNN_DEFAULT_MATH
    setters = (
        Setter("cudnnSetConvolutionNdDescriptor", arguments),
        Setter("cudnnSetConvolutionGroupCount", (groups,)),
        Setter("cudnnSetConvolutionMathType", (math if tensor_cores else raw.CUDNN_FMA_MATH,)),
    )
    return Recipe("Convolution", setters)


def legacy_call(
    problem: Problem, algorithm: str, tensor_cores: bool, handle: BaseHandle | None
) -> LegacyCall:
    """Raises `StatusError` if the algorithm does not take the problem."""
    form, tensors = _FORMS[problem.direction], problem.tensors
    written = PARTS[problem.direction]["out"]
    code = choice("algorithm", algorithm, algorithms(problem.direction))
    recipes = {n: tensor_recipe(*t.view[:2], t.dtype) for n, t in tensors.items() if n != "w"}
    recipes["w"] = filter_recipe(problem.shape("w"), problem.dtype, _filter_layout(problem))
    settings = convolution_recipe(problem.geometry, problem.dtype, tensor_cores)
    asked = [*(recipes[name] for name in form.read), settings, recipes[written]]
    query = LegacyCall(f"cudnnGetConvolution{form.function}WorkspaceSize", (*asked, code))
    alpha, beta = (Scalar(value, problem.dtype) for value in problem.blend)
    first, second, out = ((recipes[name], tensors[name]) for name in (*form.read, written))
    arguments = alpha, *first, *second, settings, code, workspace_for(query, handle)
    if not problem.is_fused:
        return LegacyCall(f"cudnnConvolution{form.function}", (*arguments, beta, *out))
    if "bias" not in tensors or not (problem.relu or algorithm == "implicit_precomp_gemm"):
        raise UnsupportedError(
            "the fused legacy call needs a bias, and either relu or implicit_precomp_gemm"
        )
    mode = raw.CUDNN_ACTIVATION_RELU if problem.relu else raw.CUDNN_ACTIVATION_IDENTITY
    setter = Setter("cudnnSetActivationDescriptor", (mode, NAN_OPTIONS["propagate"], 0.0))
    fused = recipes["bias"], tensors["bias"], Recipe("Activation", (setter,)), *out
    added = beta, *out
    if "z" in tensors:
        added = Scalar(problem.z_factor, problem.dtype), recipes["z"], tensors["z"]
    return LegacyCall("cudnnConvolutionBiasActivationForward", (*arguments, *added, *fused))


def _filter_layout(problem: Problem) -> str:
    view = problem.tensors["w"].view
    is_x_channels_last = problem.tensors["x"].view.strides[1] == 1 < problem.shape("x")[1]
    for layout in ("nhwc", "nchw") if is_x_channels_last else ("nchw", "nhwc"):
        if view.is_packed(axis_order(len(view.shape), layout == "nhwc")):
            return layout
    raise UnsupportedError("the legacy calls take only packed filters")
