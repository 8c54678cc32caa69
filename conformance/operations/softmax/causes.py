"""Which softmaxes have what a defect needs in order to show."""

import math

from conformance.cases.case import Case
from conformance.cases.layouts import view_of
from cudnn_ctypes._internal.calls import View, softmax_hazards


def has_short_rows(case: Case) -> bool:
    """Whether softmax's kernel for short rows would have to pad them."""
    length = math.prod(case.operation.group(case))
    return case.dtype != "float64" and length < 512 and length.bit_count() > 1


def _view(case: Case, side: str) -> View:
    return view_of(case[side], case.shape)


def has_mixed_strides(case: Case) -> bool:
    return softmax_hazards.has_mixed_strides(_view(case, side) for side in ("in", "out"))


def has_spaced_instances(case: Case) -> bool:
    is_spaced = softmax_hazards.has_spaced_images(_view(case, "out"))
    return is_spaced and case["axis"] == "instance" and case.dtype != "float64"


def is_5d_nhwc(case: Case) -> bool:
    if len(case.shape) != 5 or case["axis"] == "instance":
        return False
    # Plain NHWC with a few channels, below float64, has a kernel that is right.
    is_plain = case["out"] == "nhwc" and case.dtype != "float64" and case.shape[1] <= 512
    as_called = _view(case, "out").select(channels_second(case))
    return not is_plain and softmax_hazards.has_5d_channels_last(as_called)


def channels_second(case: Case) -> list[int | None]:
    """The order of axes in which cuDNN, which sums over its second, gets a case's tensors."""
    axes: list[int | None] = list(range(len(case.shape)))
    if case["axis"] != "instance":
        axes += [None] * (2 - len(axes))
        axes.insert(1, axes.pop(case["axis"]))
    return axes


def packed(case: Case) -> Case:
    return case.but(in_="nchw", out="nchw")
