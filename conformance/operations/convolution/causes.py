"""Which convolutions have what a defect needs in order to show, and the like ones that lack it."""

import math
from collections.abc import Callable

from conformance.cases.case import Case
from conformance.cases.engines import engine_of, knobs_of, pinned
from conformance.cases.layouts import MISALIGNED, PACKED, view_of
from conformance.operations.convolution import geometry
from conformance.operations.convolution.geometry import BACKWARD_DATA, BACKWARD_FILTER
from cudnn_ctypes._internal.calls import convolution_hazards as hazards

_COPY_ALIGNMENT = 128  # bytes
_LONGEST_STRIDE = 8
_NARROW_PIXEL = 4  # bytes
_COPYING_ENGINES = {"forward": "72", "fused": "53", "backward_data": "78", "backward_filter": "70"}


def _graph(case: Case) -> str:
    return hazards.FUSED if case["bias"] else case["activation"] or case.direction


def meets(*known: hazards.Hazard) -> Callable[[Case], bool]:
    def applies(case: Case) -> bool:
        x, w, _ = geometry.shapes(case).values()
        is_usual = case["out" if case.direction == BACKWARD_DATA else "in"] != "transposed"
        settings, dtype = geometry.settings(case), case.format.dtype
        sizes = hazards.Sizes(_graph(case), settings, x, w, dtype, is_usual)
        return any(hazard.meets(sizes, engine_of(case), case.notes) for hazard in known)

    return applies


def _runs_on(case: Case, **engines: str) -> bool:
    return engine_of(case) in engines.get(_graph(case), "").split()


def _is_misaligned(case: Case) -> bool:
    return any(case[side] in MISALIGNED for side in ("in", "out", "w"))


def has_misaligned_gradient(case: Case) -> bool:
    is_meant = case.dtype == "float32" or (case.dtype, case["groups"]) == ("float16", case.shape[1])
    return case.direction == BACKWARD_FILTER and is_meant and _is_misaligned(case)


def has_misaligned_bias(case: Case) -> bool:
    return bool(case["bias"] and _is_misaligned(case))


def may_fault(case: Case) -> bool:
    """A fault can stall every process on the GPU for seconds, so only a defect's case risks it."""
    return has_misaligned_gradient(case) or has_misaligned_bias(case)


def has_gapped_bias(case: Case) -> bool:
    return bool(case["bias"]) and not view_of(case["in"], (case["filters"],)).is_packed()


def has_reordered_filters(case: Case) -> bool:
    (name,) = (name for name, part in geometry.PARTS[case.direction].items() if part == "w")
    return case.tensors[name].layout == "transposed"


def has_short_copy(case: Case) -> bool:
    """Whether an engine that copies its first input to NHWC gets a copy of an odd size."""
    first = next(iter(case.tensors.values()))
    size = math.prod(first.shape) * case.format.dtype.itemsize
    is_copied = _runs_on(case, **_COPYING_ENGINES) and first.layout != "nhwc"
    return is_copied and size % _COPY_ALIGNMENT != 0


def has_long_stride(case: Case) -> bool:
    stride = max(geometry.settings(case).stride)
    return _runs_on(case, **_COPYING_ENGINES) and stride > _LONGEST_STRIDE


def has_gapped_rows(case: Case) -> bool:
    if len(case.shape) != 4 or not _runs_on(case, backward_filter="4"):
        return False
    is_row, is_column = case["window"][0] == 1 < case.shape[2], case.shape[3] == 1
    return (is_row and case["in"] == "sliced") or (is_column and case["in"] == "stepped")


def has_lone_filters(case: Case) -> bool:
    """Whether dy's rows interleave, in a problem with one spatial axis."""
    is_flat = sum(n > 1 for n in case.shape[2:]) <= 1 < case.shape[0]
    is_lone = case["filters"] == case["groups"] > 1 and case["in"].endswith("nhwc")
    return _runs_on(case, backward_filter="4") and is_flat and is_lone


def has_narrow_pixels(case: Case) -> bool:
    is_narrow = case.shape[1] * case.format.dtype.itemsize <= _NARROW_PIXEL
    return _runs_on(case, backward_filter="69") and is_narrow


def has_one_pixel(case: Case) -> bool:
    x, w, y = geometry.shapes(case).values()
    return _runs_on(case, backward_filter="69") and x[0] > max(*x[2:], *w[2:], *y[2:]) == 1


def pads_past_the_window(case: Case) -> bool:
    is_past = any(axis.before >= axis.window == 5 for axis in geometry.axes(case))
    return _runs_on(case, backward_data="7") and is_past


def _is_compiled_for_tensor_cores(case: Case) -> bool:
    return case.notes >= {"RUNTIME_COMPILATION", "TENSOR_CORE"}


def has_blend_for_compiled(case: Case) -> bool:
    _, w, y = geometry.shapes(case).values()
    is_one_product = 1 in (max(w[2:]), max(y[2:]))
    is_blended = (case["alpha"], case["beta"]) != (1, 0)
    return _is_compiled_for_tensor_cores(case) and is_one_product and is_blended


def has_strides_for_compiled(case: Case) -> bool:
    is_usual = {case["in"], case["out"]} <= {*PACKED, *MISALIGNED}
    return _is_compiled_for_tensor_cores(case) and not is_usual


def has_unit_plane(case: Case) -> bool:
    images, _, *plane = geometry.shapes(case)["y"]
    return _runs_on(case, fused="52 53") and images > 1 and set(plane) == {1}


def reads_through_textures(case: Case) -> bool:
    is_meant = case.dtype == "bfloat16" or (case.dtype == "float16" and len(case.shape) == 5)
    is_meant = is_meant and _runs_on(case, backward_filter="1 20")
    return is_meant and knobs_of(case).get("USE_TEX") == 1


def has_unlisted_tile(case: Case) -> bool:
    is_meant = _runs_on(case, forward="2", fused="36") and case.dtype == "float64"
    return is_meant and knobs_of(case).get("TILE_SIZE", 0) >= 5


def packed(case: Case) -> Case:
    return case.but(in_="nchw", out="nchw", w=None)


def channels_last(case: Case) -> Case:
    return case.but(in_="nhwc", out="nhwc", w=None)


def with_one_more_group(case: Case) -> Case:
    (images, channels, *plane), groups = case.shape, case["groups"]
    filters = case["filters"] // groups * (groups + 1)
    shape = images, channels // groups * (groups + 1), *plane
    return case.but(shape, filters=filters, groups=groups + 1)


def with_short_strides(case: Case) -> Case:
    return case.but(stride=tuple(min(step, _LONGEST_STRIDE) for step in case["stride"]))


def padded_nearer(case: Case) -> Case:
    """Ends that are alike stay so, as the legacy calls need."""
    axes = geometry.axes(case)
    after = [min(axis.after, hazards.FARTHEST_PADDING * axis.stride) for axis in axes]
    return _padded(case, [axis.before for axis in axes] if case["padding_after"] else after, after)


def padded_within_the_window(case: Case) -> Case:
    padding = [min(axis.before, axis.window - 1) for axis in geometry.axes(case)]
    return _padded(case, padding, padding)


def with_wide_pixels(case: Case) -> Case:
    return case.but((case.shape[0], 8, *case.shape[2:]))


def with_two_pixels(case: Case) -> Case:
    return case.but((*case.shape[:-1], 2), stride=None, in_="nhwc", out="nhwc", w=None)


def padded_alike(case: Case) -> Case:
    before = [axis.before for axis in geometry.axes(case)]
    return _padded(case, before, before)


def _padded(case: Case, before: list[int], after: list[int]) -> Case:
    """The input grows by any padding that it loses, so that the window still fits."""
    ends = zip(geometry.axes(case), before, after, strict=True)
    sizes = (a.size + max(0, a.before + a.after - start - end) for a, start, end in ends)
    other = case.but((*case.shape[:2], *sizes), padding=tuple(before), padding_after=tuple(after))
    return case.operation.normalized(other)


def without_textures(case: Case) -> Case:
    assert case.configuration
    name = case["engine"].replace("use_tex=1", "use_tex=0")
    return pinned(case, case.configuration._replace(name=name))
