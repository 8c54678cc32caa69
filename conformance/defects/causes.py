"""Which cases have what a defect needs in order to show."""

import math

import numpy as np

from conformance.arena import LAYOUTS
from conformance.case import Case
from cudnn_ctypes._views import View


def is_16_bit(case: Case) -> bool:
    return case.number.dtype.itemsize == 2


def threads(case: Case) -> tuple[int, int]:
    """The threads that cuDNN asks for on one plane, and how many of them share a window."""
    shapes = case.operation.shapes(case)
    plane = shapes["y" if case.backward and case.mode == "max_plain" else "out"][2:]
    group = min(case["window"][-1], 256)
    return math.prod(plane) * group, group


def overflows(case: Case) -> bool:
    return threads(case)[0] > 2**31 - 256


def wraps_to_zero(case: Case) -> bool:
    return overflows(case) and -threads(case)[0] % 2**32 < 256


def may_misread(case: Case) -> bool:
    return not (case.backward and case.mode.startswith("max")) and overflows(case)


def is_nhwc(case: Case) -> bool:
    return "nhwc" in (case["in"], case["out"]) or case.shape[1] == 1


def has_short_rows(case: Case) -> bool:
    """Whether softmax's kernel for short rows would have to pad them."""
    length = math.prod(case.operation.group(case))
    return case.dtype != "float64" and length < 512 and length.bit_count() > 1


def skipped_outputs(case: Case) -> int:
    """Each 2^31 threads that the count loses take their windows with them, in every plane."""
    count, group = threads(case)
    return math.prod(case.shape[:2]) * ((count + 256) // 2**31 * 2**31 // group + 256)


def _view(case: Case, side: str) -> View:
    layout = LAYOUTS[case[side]]
    array = layout.view(np.empty(layout.storage(case.shape), np.int8), case.shape)
    return View(array.shape, array.strides)


def has_mixed_strides(case: Case) -> bool:
    return _view(case, "in").steps != _view(case, "out").steps


def has_spaced_instances(case: Case) -> bool:
    out = _view(case, "out")
    is_spaced = out.cut(0, 0, 1).is_packed() and not out.is_packed()
    return is_spaced and case["axis"] == "instance" and case.dtype != "float64"


def is_5d_nhwc(case: Case) -> bool:
    if len(case.shape) != 5 or case["axis"] == "instance":
        return False
    # Plain NHWC with a few channels, below float64, has a kernel that is right.
    is_plain = case["out"] == "nhwc" and case.dtype != "float64" and case.shape[1] <= 512
    return not is_plain and _view(case, "out").strides[case["axis"]] == 1


def packed(case: Case) -> Case:
    return case.but(in_="nchw", out="nchw")
