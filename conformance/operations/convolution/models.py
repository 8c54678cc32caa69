"""The errors that cuDNN's inexact convolutions have, beyond what their notes declare."""

from collections.abc import Callable

import numpy as np

from conformance.cases.case import Case
from conformance.judging.defect import Evidence
from conformance.operations.convolution import bounds, data

_HALF_A_TF32_UNIT = 2.0**-11
_LEAST_NORMAL = 2.0**-126


def with_note(note: str) -> Callable[[Evidence], Evidence]:
    """The bound that the engine would have if it declared its method."""

    def model(found: Evidence) -> Evidence:
        notes = found.case.notes | {note}
        return found._replace(estimate=bounds.estimate(found.case, found.inputs, found.box, notes))

    return model


def tolerance_with(note: str) -> Callable[[Case], float | None]:
    return lambda case: bounds.tolerance(case, case.notes | {note})


def stores_partial_sums(found: Evidence) -> Evidence:
    """Each term is in one partial sum that is rounded to the output's type."""
    magnitude = bounds.magnitude(found.case, found.inputs, found.box)
    return found.wider(found.case.format.unit * magnitude + found.case.format.tiny)


def stores_before_blending(found: Evidence) -> Evidence:
    return found.wider(found.case.format.unit * abs(found.estimate.value) + found.case.format.tiny)


def nudges_the_bias(found: Evidence) -> Evidence:
    """It adds half a unit to round the bias to TF32, and then does not cut it."""
    bias = found.inputs["bias"].astype(np.float64).reshape(-1, *[1] * (found.actual.ndim - 2))
    nudge = _HALF_A_TF32_UNIT * np.maximum(abs(bias), _LEAST_NORMAL)  # even 0 gets one
    return found.wider(np.broadcast_to(nudge, found.actual.shape))


def nudged_tolerance(case: Case) -> float | None:
    is_exact = bounds.tolerance(case, case.notes) == 0
    return _HALF_A_TF32_UNIT * data.LARGEST_ADDED * abs(case["alpha"]) if is_exact else None
