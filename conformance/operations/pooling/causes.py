"""Which poolings have what a defect needs in order to show."""

import math

from conformance.cases.blended import OUT
from conformance.cases.case import Case
from cudnn_ctypes._internal.calls import pooling_hazards


def threads(case: Case) -> tuple[int, int]:
    """The threads that cuDNN asks for on one plane, and how many of them share a window."""
    plane = case.tensors["y" if case.is_gradient and case.mode == "max_plain" else OUT].shape[2:]
    group = pooling_hazards.threads_per_window(case["window"])
    return math.prod(plane) * group, group


def overflows(case: Case) -> bool:
    return threads(case)[0] > 2**31 - 256


def wraps_to_zero(case: Case) -> bool:
    return overflows(case) and -threads(case)[0] % 2**32 < 256


def may_misread(case: Case) -> bool:
    return not (case.is_gradient and case.mode.startswith("max")) and overflows(case)


def is_nhwc(case: Case) -> bool:
    return "nhwc" in (case["in"], case["out"]) or case.shape[1] == 1


def skipped_outputs(case: Case) -> int:
    """Each 2^31 threads that the count loses take their windows with them, in every plane."""
    count, group = threads(case)
    return math.prod(case.shape[:2]) * ((count + 256) // 2**31 * 2**31 // group + 256)


def is_raw(case: Case) -> bool:
    """Whether a graph runs on engines that the array functions would avoid."""
    return bool(case["unguarded"] or case["graph"])
