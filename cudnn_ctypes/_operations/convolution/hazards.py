"""Convolutions that an engine accepts and then gets wrong. docs/defects.md has the evidence."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from cudnn_ctypes._arguments import DType, Ints
from cudnn_ctypes._device.views import axis_order
from cudnn_ctypes._operations.convolution.calls import Problem
from cudnn_ctypes._operations.convolution.geometry import Geometry

FUSED = "fused"  # a forward graph with a bias, whose engines have numbers of their own
FARTHEST_PADDING = 16  # strides: the kernel keeps this in a signed field of 5 bits


class Sizes(NamedTuple):
    """What the hazards depend on."""

    graph: str  # a direction, or FUSED
    geometry: Geometry
    x: Ints
    w: Ints
    dtype: DType
    is_x_usual: bool  # NCHW or NHWC

    @staticmethod
    def of(problem: Problem) -> "Sizes":
        graph = FUSED if "bias" in problem.tensors else problem.direction
        x = problem.tensors["x"].view
        is_usual = any(x.is_packed(axis_order(len(x.shape), last)) for last in (False, True))
        return Sizes(graph, problem.geometry, x.shape, problem.shape("w"), problem.dtype, is_usual)


class Hazard(NamedTuple):
    engines: Mapping[str, str]  # for each graph: numbers, legacy algorithms or notes
    applies: Callable[[Sizes], bool] = lambda sizes: True

    def meets(self, sizes: Sizes, engine: str, notes: Collection[str]) -> bool:
        named = self.engines.get(sizes.graph, "").split()
        return not {engine, *notes}.isdisjoint(named) and self.applies(sizes)


def _pads_far(sizes: Sizes) -> bool:
    pairs = zip(sizes.geometry.after, sizes.geometry.stride, strict=True)
    return any(after > FARTHEST_PADDING * stride for after, stride in pairs)


def _is_lopsided(sizes: Sizes) -> bool:
    """Whether y would have another shape if both ends had the padding of the start."""
    geometry = sizes.geometry
    mirrored = geometry._replace(after=geometry.before)
    return mirrored.plane(sizes.x, sizes.w) != geometry.plane(sizes.x, sizes.w)


def _has_odd_groups_of_four(sizes: Sizes) -> bool:
    """The tensor cores take such groups in pairs."""
    (filters, channels, *_), groups = sizes.w, sizes.geometry.groups
    return groups > 1 and groups % 2 == 1 and channels == filters // groups == 4


def _reads_past_odd_groups(sizes: Sizes) -> bool:
    groups, is_one_pixel = sizes.geometry.groups, max(sizes.geometry.plane(sizes.x, sizes.w)) == 1
    return groups > 1 and groups % 2 == 1 and sizes.w[0] == 4 * groups and is_one_pixel


FAR_PADDING = Hazard({"backward_data": "73 76 legacy_algo_1"}, _pads_far)
LOPSIDED_PADDING = Hazard({"backward_data": "50 61", "backward_filter": "1 4 18 20"}, _is_lopsided)
ODD_GROUPS = Hazard({"backward_filter": "TENSOR_CORE"}, _has_odd_groups_of_four)
ODD_GROUPS_READ = Hazard({"backward_data": "22 23 46 49"}, _reads_past_odd_groups)
TRANSPOSED_GRADIENT = Hazard(
    {"backward_data": "TENSOR_CORE FFT"},
    lambda sizes: not sizes.is_x_usual and max(sizes.geometry.stride) > 1,
)
HIDDEN_FFT = Hazard({"forward": "4", FUSED: "13", "backward_data": "5", "backward_filter": "4"})
HIDDEN_WINOGRAD = Hazard({"backward_filter": "17"})
NARROW_SUMS = Hazard(
    {"backward_data": "2", "backward_filter": "24 47"}, lambda sizes: sizes.dtype.itemsize == 2
)
NUDGED_BIAS = Hazard({FUSED: "26 29 33"})
NUDGED_LEGACY_BIAS = Hazard(
    {FUSED: "legacy_implicit_precomp_gemm"}, lambda sizes: sizes.dtype == "float32"
)
# PyTorch bans this one, after reports of wrong results on other releases.
_REPORTED = Hazard({"forward": "23", "backward_data": "23"}, lambda sizes: len(sizes.x) == 5)
_ALL = (
    *(FAR_PADDING, LOPSIDED_PADDING, ODD_GROUPS, ODD_GROUPS_READ, TRANSPOSED_GRADIENT, _REPORTED),
    *(HIDDEN_FFT, HIDDEN_WINOGRAD, NARROW_SUMS, NUDGED_BIAS, NUDGED_LEGACY_BIAS),
)


def avoids(problem: Problem, engine: str, notes: Collection[str]) -> bool:
    sizes = Sizes.of(problem)
    return any(hazard.meets(sizes, engine, notes) for hazard in _ALL)
